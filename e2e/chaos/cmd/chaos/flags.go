package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/e2e/chaos"
)

const maxSeeds = 10000

type options struct {
	seeds                  []uint64
	kinds                  []chaos.Kind
	jobs, faults, parallel int
	patience               time.Duration
	keep, verbose          bool
}

func parse(args []string, help io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	seeds := flags.String("seeds", "1", "Numbers and ranges, such as 1-10,42; each is one run")
	kinds := flags.String("kinds", "", fmt.Sprintf("The kinds of fault, with commas between; by default all of %v", chaos.Kinds()))
	flags.IntVar(&o.jobs, "jobs", 300, "Jobs in each run")
	flags.IntVar(&o.faults, "faults", 30, "Faults in each run")
	flags.IntVar(&o.parallel, "parallel", 1, "Runs at once, each with its own cluster")
	flags.DurationVar(&o.patience, "patience", chaos.DefaultPatience, "How long the queue may stand still, and the healed cluster take to come to rest")
	flags.BoolVar(&o.keep, "keep", false, "Keep the directory of a run that passes, too")
	flags.BoolVar(&o.verbose, "v", false, "Print each fault as it happens")
	if err = flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(help)
		flags.Usage()
	}
	switch {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.parallel < 1 || o.patience <= 0:
		return o, errors.New("-parallel and -patience must be above 0")
	}
	if o.seeds, err = parseSeeds(*seeds); err != nil {
		return o, err
	}
	if o.kinds = chaos.Kinds(); *kinds != "" {
		o.kinds = nil
		for kind := range strings.SplitSeq(*kinds, ",") {
			o.kinds = append(o.kinds, chaos.Kind(kind))
		}
	}
	_, err = o.plan(0)
	return o, err
}

func (o options) plan(seed uint64) (chaos.Plan, error) {
	return chaos.NewPlan(seed, o.jobs, o.faults, chaos.Possible(o.kinds))
}

func parseSeeds(text string) (seeds []uint64, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("-seeds: %q is neither a number nor a range such as 1-10", part)
		}
		if last-first >= uint64(maxSeeds-len(seeds)) {
			return nil, fmt.Errorf("-seeds: more than %d", maxSeeds)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}
