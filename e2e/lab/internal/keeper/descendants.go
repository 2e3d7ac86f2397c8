package keeper

import "github.com/prometheus/procfs"

// Descendant is a live process that stems from a program a keeper started.
type Descendant struct {
	PID, Parent int
	Args        []string
}

// Descendants lists the keeper's live processes, parents first.
func (k *Keeper) Descendants() ([]Descendant, error) {
	family, err := children()
	if err != nil {
		return nil, err
	}
	var found []Descendant
	for parents := []int{k.PID()}; len(parents) > 0; parents = parents[1:] {
		for _, pid := range family[parents[0]] {
			parents = append(parents, pid)
			if args := commandLine(pid); len(args) > 0 {
				found = append(found, Descendant{PID: pid, Parent: parents[0], Args: args})
			}
		}
	}
	return found, nil
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) []string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	args, _ := process.CmdLine()
	return args
}

// children maps each process on the machine to its children.
func children() (map[int][]int, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	family := map[int][]int{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // else it has just ended
			family[stat.PPID] = append(family[stat.PPID], stat.PID)
		}
	}
	return family, nil
}
