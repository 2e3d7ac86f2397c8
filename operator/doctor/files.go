package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/health/disk"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
	"github.com/nomad-cuda/nomad-cuda/operator/install"
	"github.com/nomad-cuda/nomad-cuda/plugin"
)

const runInstall = "Run nomad-cuda install, then restart the Nomad agent."

func (n *node) checkLinks(r *Report) {
	const check = "links"
	var programs []string
	for _, name := range []string{plugin.DriverFile, plugin.DeviceFile} {
		path := filepath.Join(n.agent.PluginDir, name)
		program, err := filepath.EvalSymlinks(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			r.add(Failure, check, runInstall, "%s is missing, or leads nowhere", path)
		case err != nil:
			r.add(Failure, check, "Run this as the agent's user, as with sudo.", "%v", err)
		case !install.IsOurs(program):
			r.add(Failure, check, "Move it away. "+runInstall, "%s is not nomad-cuda", path)
		case unix.Access(program, unix.X_OK) != nil:
			r.add(Failure, check, "Make it executable, on a filesystem without noexec.", "%s cannot be run", program)
		default:
			programs = append(programs, program)
		}
	}
	switch {
	case len(programs) < 2:
	case programs[0] != programs[1]:
		r.add(Warning, check, runInstall, "the plugins are two files, which an upgrade can leave apart: %s and %s", programs[0], programs[1])
	default:
		r.ok(check, "both plugins in %s are %s", n.agent.PluginDir, programs[0])
	}
}

// checkConfig reports whether the options could be read.
func (n *node) checkConfig(r *Report) bool {
	const check = "config"
	found := len(r.Findings)
	driver, device := n.agent.Plugins[plugin.DriverFile], n.agent.Plugins[plugin.DeviceFile]
	var errDriver, errDevice error
	n.config, errDriver = plugin.ReadDriverBlock(driver.Config)
	n.device, errDevice = plugin.ReadDeviceBlock(device.Config)
	for _, block := range []struct {
		name, file string
		err        error
	}{{plugin.DriverFile, driver.File, errDriver}, {plugin.DeviceFile, device.File, errDevice}} {
		if block.file == "" {
			r.add(Failure, check, runInstall, "there is no block plugin %q, and newer Nomads load no plugin without one", block.name)
		} else if block.err != nil {
			r.add(Failure, check, "Correct "+block.file+". The agent does not start with it.", "%s: %v", block.name, block.err)
		}
	}
	for _, obstacle := range n.agent.Obstacles() {
		r.add(Failure, check, obstacle.Remedy, "%s", obstacle.Problem)
	}
	if errDriver != nil || errDevice != nil {
		return false
	}

	if dir := n.config.Monitor.StateDir; dir != n.device.StateDir {
		r.add(Failure, check, "Give both plugins the same state_dir.", "the driver's state_dir is %s, and the device plugin's %s", dir, n.device.StateDir)
	}
	if !n.device.Enabled {
		r.add(Warning, check, "Set enabled = true in "+device.File+".", "the device plugin is disabled, so no job gets a GPU")
	}
	if _, err := user.Lookup(n.config.DefaultUser); err != nil {
		if _, err := user.LookupId(n.config.DefaultUser); err != nil {
			r.add(Failure, check, "Create that user, or set default_user.", "the default_user %q does not exist", n.config.DefaultUser)
		}
	}
	if len(r.Findings) == found {
		r.ok(check, "%s is valid, and no other plugin offers the GPUs", driver.File)
	}
	return true
}

func (n *node) checkState(ctx context.Context, r *Report) {
	const check = "state_dir"
	dir := n.config.Monitor.StateDir
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		r.add(Warning, check, "Run nomad-cuda install, with -user if the agent is not root.", "%s does not exist, and the agent may not be able to make it", dir)
		return
	}
	if err == nil && !info.IsDir() {
		err = errors.New(dir + " is not a directory")
	}
	if err != nil {
		r.add(Failure, check, "Set state_dir to a directory of the agent's user, and run this as that user.", "%v", err)
		return
	}

	_, unreadable := monitor.NewRemote(dir).Stored()
	checked := disk.NewChecker(n.config.Monitor.Disk).Check(ctx, disk.Paths{State: dir}, disk.Write)
	var filesystem unix.Statfs_t
	switch {
	case checked.Problem != "":
		r.add(Failure, check, "Free some space there, or let the agent's user write it.", "the self-check fails: %s", checked.Problem)
	case errors.Is(unreadable, record.ErrNewer):
		r.add(Failure, check, "Install the newer release again.", "%v", unreadable)
	case errors.Is(unreadable, record.ErrCorrupt):
		r.add(Warning, check, "Restart the Nomad agent. The driver sets the file aside, and each GPU has to pass its probes.", "%v", unreadable)
	case unix.Statfs(dir, &filesystem) == nil && (filesystem.Type == unix.TMPFS_MAGIC || filesystem.Type == unix.RAMFS_MAGIC):
		r.add(Warning, check, "Put state_dir on a disk.", "%s is in memory, so a reboot forgets which GPUs are bad", dir)
	case info.Mode().Perm()&0o022 != 0:
		r.add(Warning, check, "Run chmod 700 "+dir, "other users can write %s", dir)
	default:
		r.ok(check, "%s has room, and takes a write", dir)
	}
}
