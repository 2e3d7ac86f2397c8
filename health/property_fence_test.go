package health

import (
	"maps"
	"time"
)

func (w *world) setEligibility(a SetEligibility) {
	if a.Eligible && !w.weFenced {
		w.t.Fatal("lifted an ineligibility that was not the fence")
	}
	done := pick(w, true, true, false)
	if !done && !a.Eligible && pick(w, true, false) {
		w.raiseUnderWay = w.now
	} else {
		w.eligible, w.weFenced = a.Eligible, !a.Eligible
	}
	w.feed(EligibilitySet{Done: done})
}

func (w *world) raiseArrives() {
	if !w.raiseUnderWay.IsZero() && w.eligible {
		w.eligible, w.weFenced = false, true
	}
	w.raiseUnderWay = time.Time{}
}

func (w *world) readNode() {
	if w.eligible || !w.weFenced {
		// An operator's doing. One who acts between a crash and the next read, or
		// while a raise may arrive, cannot be told from the fence.
		w.eligible = pick(w, true, true, false) || w.state.Fence.MayStand()
	}
	read := NodeRead{Index: 1, Eligible: w.eligible, GPUs: map[string]ShownGPU{"A": {Healthy: true}, "B": {Healthy: true}}}
	if pick(w, false, true) {
		read = w.nodeAsItIs()
	}
	w.feed(read)
}

// checkFenceComesDown lets Nomad answer well from here on, before and after a late raise.
func (w *world) checkFenceComesDown() {
	w.settleFence()
	w.raiseArrives()
	w.settleFence()
	if w.weFenced {
		w.t.Fatalf("the node stays fenced: %+v", w.state.Fence)
	}
}

func (w *world) settleFence() {
	for range 4 {
		for key, action := range maps.Clone(w.begun) {
			switch a := action.(type) {
			case ReadNode:
				delete(w.begun, key)
				w.feed(w.nodeAsItIs())
			case SetEligibility:
				delete(w.begun, key)
				w.eligible, w.weFenced = a.Eligible, !a.Eligible
				w.feed(EligibilitySet{Done: true})
			}
		}
	}
}
