package health

// Drain is an operator's order to give a GPU no more work.
type Drain struct {
	GPU    string
	Reason string
}

func (e Drain) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok {
		return
	}
	reason := "by an operator"
	if e.Reason != "" {
		reason += ": " + e.Reason
	}
	s.leaveService(gpu, Drained, reason)
	gpu.Reasons = []string{reason}
	gpu.OrderedIn = gpu.Generation
}

// Resume is an operator's order to forgive a GPU its strikes and bring it back:
// through probes, or with Force at once.
type Resume struct {
	GPU   string
	Force bool
}

func (e Resume) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok {
		return
	}
	gpu.Strikes = nil
	for _, incident := range s.Incidents {
		if incident.caused(gpu) {
			incident.Following = false
		}
	}
	switch {
	case gpu.Status == Healthy, gpu.Status == Probation && !e.Force:
		return
	case e.Force:
		gpu.Generation++
		s.enterService(gpu, Healthy, "resumed by an operator, without probes")
	default:
		s.quarantine(gpu, "resumed by an operator; probing first")
		gpu.Outage.Failures, gpu.Outage.Obstacle = 0, ""
	}
	gpu.OrderedIn = gpu.Generation
}
