package fleet

import (
	"testing"

	"pgregory.net/rapid"
)

func TestFillingTheClaimableSlotsMeetsTheLimit(t *testing.T) {
	c := &Client{}
	rapid.Check(t, func(t *rapid.T) {
		limit, held := rapid.IntRange(1, 10).Draw(t, "limit"), map[string]bool{}
		for _, n := range rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "held") {
			held[c.slotKey(n)] = true
		}
		want := max(limit, len(held))
		for n := range c.claimable(limit, held) {
			held[c.slotKey(n)] = true
		}
		if len(held) != want {
			t.Fatalf("%d slots can be held, want %d", len(held), want)
		}
	})
}
