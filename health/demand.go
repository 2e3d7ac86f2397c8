package health

// Demand is an operator's order to probe or reset a GPU, until it is answered.
type Demand struct {
	Order string `json:"order,omitempty"`
	Verb  Verb   `json:"verb,omitempty"`
	// ProbedIn is the generation of its probe, once that has begun.
	ProbedIn int `json:"probed_in,omitempty"`
	// Cleared is set once nothing is known to stand in the way of its reset.
	Cleared bool `json:"cleared,omitempty"`
}

// ResetCleared answers [ClearReset].
type ResetCleared struct {
	GPU string
	// Obstacle is empty if the reset may go ahead.
	Obstacle string
}

func (e ResetCleared) apply(s *step) {
	if gpu, ok := s.GPUs[e.GPU]; ok && gpu.Demand.Verb == VerbReset {
		gpu.Demand.Cleared = true
		if e.Obstacle != "" {
			s.settleDemand(gpu, OrderRefused, e.Obstacle)
		}
	}
}

func (s *step) demand(gpu *GPU, o Order) {
	if gpu.Demand.Order != "" {
		s.answer(o.ID, OrderRefused, "an order to "+string(gpu.Demand.Verb)+" this GPU is under way")
		return
	}
	gpu.Demand = Demand{Order: o.ID, Verb: o.Verb}
	s.answer(o.ID, OrderUnderWay, "")
}

func (s *step) settleDemand(gpu *GPU, progress Progress, detail string) {
	s.answer(gpu.Demand.Order, progress, detail)
	gpu.Demand = Demand{}
}

func (s *step) advanceDemand(gpu *GPU) {
	if gpu.Demand.Order == "" || !s.Surveyed || gpu.Probing || gpu.Resetting {
		return
	}
	switch holder := s.holderOf(gpu.ID); {
	case gpu.Absent:
		s.settleDemand(gpu, OrderRefused, "the NVIDIA driver does not list the GPU")
	case holder != nil:
		s.settleDemand(gpu, OrderRefused, "the GPU is in use by "+holder.describe()+", so drain it first")
	case gpu.StuckTask != "":
		s.settleDemand(gpu, OrderRefused, "a process that has outlived SIGKILL is still on the GPU")
	case !s.idle(gpu):
		// A task is about to start, or to be refused.
	case gpu.Demand.Verb == VerbProbe:
		s.beginProbe(gpu)
		gpu.Demand.ProbedIn = gpu.ProbedIn
	case !gpu.Demand.Cleared:
		s.do(ClearReset{gpu.ID})
	default:
		if gpu.InService() {
			s.quarantine(gpu, "an operator ordered a reset")
		}
		gpu.Outage.Passes, gpu.Resetting = 0, true
	}
}

// probedOnDemand reports whether the probe has nothing more to tell the rules.
// Only a failure has: a pass must not shorten a cool-down.
func (s *step) probedOnDemand(gpu *GPU, e Probed) bool {
	if gpu.Demand.Verb != VerbProbe || gpu.Demand.ProbedIn != e.Generation {
		return false
	}
	switch e.Result {
	case ProbePassed:
		s.settleDemand(gpu, OrderDone, "the probe passed")
		s.record(gpu, gpu.Status, "an operator's probe passed")
	case ProbeFailed:
		s.settleDemand(gpu, OrderFailed, "the probe failed: "+e.Detail)
		if gpu.WithNode {
			s.takeOut(gpu, Fault{Device, "an operator's probe failed: " + e.Detail})
		} else if gpu.Status == Drained || gpu.Status == Retired {
			s.record(gpu, gpu.Status, "an operator's probe failed: "+e.Detail)
		}
	default:
		s.settleDemand(gpu, OrderRefused, "the probe did not run: "+e.Detail)
	}
	return e.Result != ProbeFailed
}
