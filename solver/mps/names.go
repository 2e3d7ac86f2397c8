package mps

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
)

// nameBlockBytes is how much text is allocated at once.
const nameBlockBytes = 64 << 10

// nameTable numbers names in the order they are added. Looking names up is most
// of the work of reading, and most are short: unlike a map, the table holds one
// of up to 8 bytes in its slot, so finding it costs one cache miss.
type nameTable struct {
	names []string
	block strings.Builder
	// slots are a power of two, at most half in use.
	slots []slot
	// These are random, so that no file can be made to collide.
	seed       maphash.Seed
	multiplier uint64
}

type slot struct {
	// key is a short name's bytes, or a hash that no short name equals. It is zero
	// in a free slot.
	key    uint64
	number int32
}

func newNameTable() *nameTable {
	return &nameTable{slots: make([]slot, 256), seed: maphash.MakeSeed(), multiplier: rand.Uint64() | 1}
}

// key relies on names being neither empty nor holding a zero byte.
func (t *nameTable) key(name []byte) uint64 {
	switch {
	case len(name) > 8:
		return maphash.Bytes(t.seed, name)<<9 | 1<<8
	case cap(name) >= 8:
		return binary.LittleEndian.Uint64(name[:8]) & (1<<(8*len(name)) - 1)
	}
	var padded [8]byte
	copy(padded[:], name)
	return binary.LittleEndian.Uint64(padded[:])
}

func (t *nameTable) home(key uint64) int {
	high, low := bits.Mul64(key, t.multiplier)
	return int((high ^ low) * 0x9e3779b97f4a7c15 >> (64 - bits.TrailingZeros(uint(len(t.slots)))))
}

func (t *nameTable) find(name []byte) (number int32, found bool) {
	key := t.key(name)
	for at := t.home(key); t.slots[at].key != 0; at = (at + 1) & (len(t.slots) - 1) {
		if s := t.slots[at]; s.key == key && (len(name) <= 8 || t.names[s.number] == string(name)) {
			return s.number, true
		}
	}
	return 0, false
}

func (t *nameTable) has(name []byte) bool {
	_, found := t.find(name)
	return found
}

// add takes a name that the table lacks, and returns its own copy.
func (t *nameTable) add(name []byte) string {
	if 2*len(t.names) == len(t.slots) {
		old := t.slots
		t.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.key != 0 {
				t.place(s)
			}
		}
	}
	t.place(slot{t.key(name), int32(len(t.names))})
	if t.block.Cap()-t.block.Len() < len(name) {
		t.block.Reset()
		t.block.Grow(nameBlockBytes)
	}
	t.block.Write(name)
	kept := t.block.String()[t.block.Len()-len(name):]
	push(&t.names, kept)
	return kept
}

func (t *nameTable) place(s slot) {
	at := t.home(s.key)
	for t.slots[at].key != 0 {
		at = (at + 1) & (len(t.slots) - 1)
	}
	t.slots[at] = s
}

// push appends, and doubles a full slice. Append alone grows a large one by a
// quarter, and so copies it five times over.
func push[T any](s *[]T, v T) {
	if len(*s) == cap(*s) {
		*s = slices.Grow(*s, len(*s))
	}
	*s = append(*s, v)
}
