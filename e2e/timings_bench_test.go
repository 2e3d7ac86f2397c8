//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// timings are the samples of one measurement. Each benchmark takes its own, and
// is run with -benchtime 1x.
type timings []time.Duration

func (t timings) median() time.Duration {
	sorted := slices.Sorted(slices.Values(t))
	return (sorted[(len(t)-1)/2] + sorted[len(t)/2]) / 2
}

// over is the ratio of two medians.
func (t timings) over(other timings) float64 { return float64(t.median()) / float64(other.median()) }

func (t timings) String() string {
	ms := func(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
	if len(t) == 1 {
		return fmt.Sprintf("%v, one run", ms(t[0]))
	}
	return fmt.Sprintf("median %v, from %v to %v, of %d", ms(t.median()), ms(slices.Min(t)), ms(slices.Max(t)), len(t))
}

// report gives the median as a metric. The spread goes in the log, which a
// benchmark that misses its target still shows.
func (t timings) report(b *testing.B, name string, notes ...string) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(t.median().Seconds()*1000, name+"-ms")
	b.Logf("%s: %s", name, strings.Join(append([]string{t.String()}, notes...), "; "))
}

// missReporter returns a function like b.Errorf, for a target that is missed. The
// benchmark fails once its labs have closed, so that their logs do not bury the figures.
func missReporter(b *testing.B) func(format string, args ...any) {
	var misses []string
	b.Cleanup(func() {
		for _, miss := range misses {
			b.Error(miss)
		}
	})
	return func(format string, args ...any) { misses = append(misses, fmt.Sprintf(format, args...)) }
}
