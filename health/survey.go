package health

import "slices"

// Coverage says how much a survey's silence about a GPU means.
type Coverage string

// How far a survey got.
const (
	// Complete means that every card answered.
	Complete Coverage = "complete"
	// Pending means that some card is slow, and a later survey will tell.
	Pending Coverage = "pending"
	// CardFailed means that some card could not even be identified.
	CardFailed Coverage = "card-failed"
	// Blind means that NVML is unavailable, which is no GPU's fault.
	Blind Coverage = "blind"
)

// Surveyed lists the GPUs that the NVIDIA driver shows.
type Surveyed struct {
	GPUs     []string
	Coverage Coverage
	// Trouble says what went wrong.
	Trouble string
}

func (e Surveyed) apply(s *step) {
	for _, id := range e.GPUs {
		s.listed(id)
	}
	for gpu := range inOrder(s.GPUs) {
		if gpu.Absent || slices.Contains(e.GPUs, gpu.ID) {
			continue
		}
		switch {
		case e.Coverage == Pending:
		case e.Coverage == CardFailed:
			if !gpu.failing() {
				Polled{GPU: gpu.ID, Faults: []Fault{{Device, e.Trouble}}, Partial: true}.apply(s)
			}
		case e.Coverage == Complete && s.holderOf(gpu.ID) != nil:
			s.faultSeen(gpu, Fault{Device, "the NVIDIA driver no longer lists this GPU"}, s.now)
		default:
			// Its record is kept, so that a bad GPU does not come back clean.
			s.beginOutage(gpu)
			gpu.Absent, gpu.Missed, gpu.Probing, gpu.Resetting = true, true, false, false
		}
	}
	s.Surveyed = true
	s.Amnesia = s.Amnesia && e.Coverage != Complete
}

func (s *step) listed(id string) {
	gpu, ok := s.GPUs[id]
	switch {
	case !ok:
		gpu = &GPU{ID: id, Status: Healthy, Since: s.now, NextProbe: s.now}
		s.GPUs[id] = gpu
		if s.Amnesia {
			s.quarantine(gpu, "the node's stored state was lost, and with it any quarantine")
		}
	case gpu.Absent:
		gpu.Absent, gpu.Missed, gpu.NextProbe = false, false, s.now
		gpu.Outage.Unseen = gpu.Outage.Unseen && !gpu.InService()
	}
}
