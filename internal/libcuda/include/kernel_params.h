// KERNEL_EACH(f, sep, (a, b), (c, d)) expands to f(a, b) sep() f(c, d), for up to 24 pairs.
#ifndef KERNEL_PARAMS_H
#define KERNEL_PARAMS_H

#define KERNEL_COMMA() ,
#define KERNEL_NOTHING()
#define KERNEL_DECLARE(type, name) type name

#define KERNEL_EACH(f, sep, ...) \
    KERNEL_PICK(__VA_ARGS__, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0) \
    (f, sep, __VA_ARGS__)
#define KERNEL_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, count, ...) \
    KERNEL_EACH_##count

#define KERNEL_EACH_1(f, sep, p) f p
#define KERNEL_EACH_2(f, sep, p, ...) f p sep() KERNEL_EACH_1(f, sep, __VA_ARGS__)
#define KERNEL_EACH_3(f, sep, p, ...) f p sep() KERNEL_EACH_2(f, sep, __VA_ARGS__)
#define KERNEL_EACH_4(f, sep, p, ...) f p sep() KERNEL_EACH_3(f, sep, __VA_ARGS__)
#define KERNEL_EACH_5(f, sep, p, ...) f p sep() KERNEL_EACH_4(f, sep, __VA_ARGS__)
#define KERNEL_EACH_6(f, sep, p, ...) f p sep() KERNEL_EACH_5(f, sep, __VA_ARGS__)
#define KERNEL_EACH_7(f, sep, p, ...) f p sep() KERNEL_EACH_6(f, sep, __VA_ARGS__)
#define KERNEL_EACH_8(f, sep, p, ...) f p sep() KERNEL_EACH_7(f, sep, __VA_ARGS__)
#define KERNEL_EACH_9(f, sep, p, ...) f p sep() KERNEL_EACH_8(f, sep, __VA_ARGS__)
#define KERNEL_EACH_10(f, sep, p, ...) f p sep() KERNEL_EACH_9(f, sep, __VA_ARGS__)
#define KERNEL_EACH_11(f, sep, p, ...) f p sep() KERNEL_EACH_10(f, sep, __VA_ARGS__)
#define KERNEL_EACH_12(f, sep, p, ...) f p sep() KERNEL_EACH_11(f, sep, __VA_ARGS__)
#define KERNEL_EACH_13(f, sep, p, ...) f p sep() KERNEL_EACH_12(f, sep, __VA_ARGS__)
#define KERNEL_EACH_14(f, sep, p, ...) f p sep() KERNEL_EACH_13(f, sep, __VA_ARGS__)
#define KERNEL_EACH_15(f, sep, p, ...) f p sep() KERNEL_EACH_14(f, sep, __VA_ARGS__)
#define KERNEL_EACH_16(f, sep, p, ...) f p sep() KERNEL_EACH_15(f, sep, __VA_ARGS__)
#define KERNEL_EACH_17(f, sep, p, ...) f p sep() KERNEL_EACH_16(f, sep, __VA_ARGS__)
#define KERNEL_EACH_18(f, sep, p, ...) f p sep() KERNEL_EACH_17(f, sep, __VA_ARGS__)
#define KERNEL_EACH_19(f, sep, p, ...) f p sep() KERNEL_EACH_18(f, sep, __VA_ARGS__)
#define KERNEL_EACH_20(f, sep, p, ...) f p sep() KERNEL_EACH_19(f, sep, __VA_ARGS__)
#define KERNEL_EACH_21(f, sep, p, ...) f p sep() KERNEL_EACH_20(f, sep, __VA_ARGS__)
#define KERNEL_EACH_22(f, sep, p, ...) f p sep() KERNEL_EACH_21(f, sep, __VA_ARGS__)
#define KERNEL_EACH_23(f, sep, p, ...) f p sep() KERNEL_EACH_22(f, sep, __VA_ARGS__)
#define KERNEL_EACH_24(f, sep, p, ...) f p sep() KERNEL_EACH_23(f, sep, __VA_ARGS__)

#endif
