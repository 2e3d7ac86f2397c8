package health

import (
	"fmt"
	"strings"
	"time"
)

// Descriptions come back through Nomad's API, to this node and to others, so
// these phrases are a format: keep them.
const (
	phraseProbeFailed = "a probe has failed"
	phraseProbePassed = "passed in a row"
	phraseStruck      = "against it"
	phraseProbation   = "on probation since "
	phraseTripped     = "tripped since "
)

// Describe says, for operators, why a GPU stands where it does and what it is
// waiting for. It is empty for a healthy GPU without warnings.
func (g *GPU) Describe() string {
	var parts []string
	switch g.Status {
	case Healthy:
	case Probation:
		parts = append(parts, phraseProbation+timestamp(g.Since))
	case Quarantined, Retired, Drained:
		parts = append(parts, fmt.Sprintf("%s %s: %s", g.Status, g.Outage.marker(), strings.Join(g.Reasons, "; ")))
		parts = append(parts, g.progress()...)
	}
	if len(g.Strikes) > 0 && (g.Status == Probation || g.Status == Quarantined) {
		parts = append(parts, count(len(g.Strikes), "strike")+" "+phraseStruck)
	}
	return g.withWarnings(parts)
}

// Why is a GPU's description without its status, for a table that shows that apart.
func (g *GPU) Why() string {
	var parts []string
	if !g.InService() {
		parts = append(parts, g.Reasons...)
	}
	if g.Status == Quarantined {
		parts = append(parts, g.progress()...)
	}
	return g.withWarnings(parts)
}

func (g *GPU) withWarnings(parts []string) string {
	for _, warning := range g.Warnings {
		parts = append(parts, "warning: "+warning)
	}
	return strings.Join(parts, "; ")
}

func (g *GPU) progress() []string {
	if g.Status != Quarantined {
		return []string{"it stays out until an operator resumes it"}
	}
	var parts []string
	if g.Outage.Failures > 0 {
		parts = append(parts, phraseProbeFailed)
	}
	if g.Outage.Obstacle != "" {
		parts = append(parts, g.Outage.Obstacle)
	}
	if g.Outage.ResetResult != "" {
		parts = append(parts, g.Outage.ResetResult)
	}
	if g.Outage.Passes > 0 {
		parts = append(parts, count(g.Outage.Passes, "probe")+" "+phraseProbePassed)
	}
	return parts
}

// marker tells this outage's description from an earlier one's, which the
// servers may still be showing.
func (o Outage) marker() string { return "since " + timestamp(o.Began) }

// ShownGPU is a GPU as Nomad's servers show it.
type ShownGPU struct {
	Healthy     bool
	Description string
}

// Finding works out what another node made of a fault of the given age, from
// what the servers show of its GPU.
func (g ShownGPU) Finding(age time.Duration) Finding {
	switch {
	case strings.Contains(g.Description, phraseProbeFailed), strings.Contains(g.Description, phraseStruck),
		strings.HasPrefix(g.Description, string(Retired)):
		return GPUAtFault
	case strings.Contains(g.Description, phraseProbePassed):
		return GPUSound
	case g.Healthy && age >= FingerprintWindow:
		return GPUSound
	default:
		return Unprobed
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func nameGPUs(ids []string) string { return strings.Join(ids, ", ") }
