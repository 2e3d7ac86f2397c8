package solver

import (
	"reflect"
	"runtime"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/solver/cpu"
	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// exercise calls every method of b once or more, and returns every number that
// came back.
func exercise(t *testing.T, b Backend, p *backend.Problem) (numbers []float64) {
	var keep func(v reflect.Value)
	keep = func(v reflect.Value) {
		if v.Kind() == reflect.Struct {
			for _, field := range v.Fields() {
				keep(field)
			}
		} else if vector, ok := v.Interface().([]float64); ok {
			numbers = append(numbers, vector...)
		} else if v.CanFloat() {
			numbers = append(numbers, v.Float())
		}
	}
	record := func(v any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		keep(reflect.ValueOf(v))
	}
	ctx := t.Context()
	record(0, b.Load(ctx, p))
	record(0, b.StartPower(p.Rows.Unscale))
	record(b.PowerStep(ctx, 0.5))
	record(b.Iterate(ctx, backend.Steps{Tau: 0.5, Sigma: 1.5, Count: 2}))
	record(0, b.Restart())
	record(b.Iterate(ctx, backend.Steps{Tau: 2, Sigma: 0.25, Count: 3}))
	record(b.Measure(ctx))
	record(b.Candidate())
	for _, ray := range []backend.Ray{backend.StepRay, backend.CandidateRay, backend.DriftRay} {
		record(b.ScoreRay(ctx, ray))
		x, y, err := b.LastRay()
		record(append(x, y...), err)
	}
	return numbers
}

func scaledProblem(t testing.TB, m *lp.Model) *backend.Problem {
	s, err := scale(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	return &s.Problem
}

// repeated returns a problem of n independent copies of p, which is far quicker
// than scaling a model of that size.
func repeated(p *backend.Problem, n int) *backend.Problem {
	out := &backend.Problem{}
	for k := range n {
		out.Cost = append(out.Cost, p.Cost...)
		add := func(to, from *backend.Side, width int) {
			for _, start := range from.A.Start[:from.Len()] {
				to.A.Start = append(to.A.Start, int32(len(to.A.Index))+start)
			}
			for _, index := range from.A.Index {
				to.A.Index = append(to.A.Index, int32(k*width)+index)
			}
			to.A.Value, to.Unscale = append(to.A.Value, from.A.Value...), append(to.Unscale, from.Unscale...)
			to.Lower, to.Upper = append(to.Lower, from.Lower...), append(to.Upper, from.Upper...)
		}
		add(&out.Rows, &p.Rows, p.Columns.Len())
		add(&out.Columns, &p.Columns, p.Rows.Len())
	}
	for _, s := range []*backend.Side{&out.Rows, &out.Columns} {
		s.A.Start = append(s.A.Start, int32(len(s.A.Index)))
	}
	return out
}

func TestKernelsMatchTheCPUAtEveryGridShape(t *testing.T) {
	gpu := openSimulated(t)
	check := func(p *backend.Problem) {
		t.Helper()
		expectNear(t, "number", 1e-9, exercise(t, gpu, p), exercise(t, cpu.New(0), p)...)
	}
	for _, size := range [][2]int{{1, 1}, {32, 33}, {129, 64}, {256, 257}, {1000, 3}} {
		m, _ := constructed(seeded(size[0]), size[0], size[1])
		check(scaledProblem(t, m))
	}
	m, _ := constructed(seeded(1), 2, 1000)
	check(repeated(scaledProblem(t, m), 530)) // more columns than the largest grid has threads
}

func TestThreadsChangeNoResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	m, _ := constructed(seeded(1), 100, 100)
	p := repeated(scaledProblem(t, m), 700)
	expectNear(t, "number", 0, exercise(t, cpu.New(3), p), exercise(t, cpu.New(1), p)...)
}

// Run it with -cpu 1,2,4.
func BenchmarkCPUStep(b *testing.B) {
	m, _ := constructed(seeded(1), 1000, 2000)
	host := cpu.New(0)
	if err := host.Load(b.Context(), repeated(scaledProblem(b, m), 50)); err != nil {
		b.Fatal(err)
	}
	b.ResetTimer()
	if _, err := host.Iterate(b.Context(), backend.Steps{Tau: 0.9, Sigma: 0.9, Count: b.N}); err != nil {
		b.Fatal(err)
	}
}
