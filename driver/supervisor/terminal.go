package supervisor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openTerminal keeps our end non-blocking, which creack/pty does not, so that a
// read of it can be given a deadline.
func (g *guest) openTerminal() error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", err)
	}
	ours := os.NewFile(uintptr(fd), "terminal")
	g.ours = [3]*os.File{ours, ours}
	if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
		return fmt.Errorf("unlocking a terminal: %w", err)
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return fmt.Errorf("opening a terminal: %w", errno)
	}
	child := os.NewFile(peer, "terminal")
	g.child = [3]*os.File{child, child, child}
	return nil
}

func resize(terminal *os.File, size Size) {
	if conn, err := terminal.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}
