package mps

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
)

const recentSlots = 4096

// nameTable numbers names in the order they are added. Looking names up is most
// of the work of reading, and most are short: unlike a map, the table holds one
// of up to 8 bytes in its slot, so finding it costs one cache miss.
type nameTable struct {
	// Name k is text[starts[k]:starts[k+1]]. Strings would keep the garbage collector busy.
	text   []byte
	starts []int
	// slots are a power of two, at most half in use.
	slots []slot
	// recent stays in the cache, and neighbouring columns tend to share rows.
	recent [recentSlots]slot
	// These are random, so that no file can be made to collide.
	seed       maphash.Seed
	multiplier uint64
}

type slot struct {
	// key is a short name's bytes. For a long one it is a zero, a hash and the
	// last byte. It is zero in a free slot.
	key    uint64
	number int32
}

func newNameTable() *nameTable {
	return &nameTable{starts: []int{0}, slots: make([]slot, 256), seed: maphash.MakeSeed(), multiplier: rand.Uint64() | 1}
}

// key relies on names being neither empty nor holding a zero byte.
func (t *nameTable) key(name []byte) uint64 {
	switch {
	case len(name) > 8:
		return uint64(name[len(name)-1])<<56 | maphash.Bytes(t.seed, name[:len(name)-1])>>16<<8
	case cap(name) >= 8:
		return binary.LittleEndian.Uint64(name[:8]) & (1<<(8*len(name)) - 1)
	}
	var padded [8]byte
	copy(padded[:], name)
	return binary.LittleEndian.Uint64(padded[:])
}

// probe returns the first slot to try for a key, and the stride to the next. Names
// tend to count up, so those that differ only in their last byte are neighbours.
func (t *nameTable) probe(key uint64) (first, stride uint64) {
	stemBits := (bits.Len64(key) - 1) & 56
	high, low := bits.Mul64(key&(1<<stemBits-1), t.multiplier)
	hash := (high ^ low) * 0x9e3779b97f4a7c15
	return hash>>32 + key>>stemBits, hash>>12 | 1
}

func (t *nameTable) find(name []byte) (number int32, found bool) {
	key := t.key(name)
	holdsName := func(s slot) bool { return s.key == key && (len(name) <= 8 || string(t.name(s.number)) == string(name)) }
	first, stride := t.probe(key)
	recent, last := &t.recent[first%recentSlots], uint64(len(t.slots)-1)
	if holdsName(*recent) {
		return recent.number, true
	}
	for at := first & last; t.slots[at].key != 0; at = (at + stride) & last {
		if holdsName(t.slots[at]) {
			*recent = t.slots[at]
			return recent.number, true
		}
	}
	return 0, false
}

func (t *nameTable) has(name []byte) bool {
	_, found := t.find(name)
	return found
}

// add takes a name that the table lacks.
func (t *nameTable) add(name []byte) {
	number := len(t.starts) - 1
	if 2*number == len(t.slots) {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.key != 0 {
				t.place(s)
			}
		}
	}
	t.place(slot{t.key(name), int32(number)})
	if cap(t.text)-len(t.text) < len(name) {
		t.text = slices.Grow(t.text, len(t.text))
	}
	t.text = append(t.text, name...)
	push(&t.starts, len(t.text))
}

func (t *nameTable) name(number int32) []byte { return t.text[t.starts[number]:t.starts[number+1]] }

func (t *nameTable) all() []string {
	text, names := string(t.text), make([]string, len(t.starts)-1)
	for k := range names {
		names[k] = text[t.starts[k]:t.starts[k+1]]
	}
	return names
}

func (t *nameTable) place(s slot) {
	last := uint64(len(t.slots) - 1)
	at, stride := t.probe(s.key)
	for t.slots[at&last].key != 0 {
		at += stride
	}
	t.slots[at&last] = s
}

// push appends, and doubles a full slice. Append alone grows a large one by a
// quarter, and so copies it five times over.
func push[T any](s *[]T, v T) {
	if len(*s) == cap(*s) {
		*s = slices.Grow(*s, len(*s))
	}
	*s = append(*s, v)
}
