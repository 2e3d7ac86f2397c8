package scan

import (
	"encoding/binary"
	"sync"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
)

const (
	keySize  = 4 // no phrase is shorter
	hashBits = 14
)

// index finds every phrase in one pass, by a hash of its first bytes. Most
// positions in a line cost one multiplication and one load.
type index struct {
	bucketOf [1 << hashBits]uint8 // 0 for none
	buckets  [][]phrase
	byName   map[string]*Finding // CUDA's names for its errors, in lower case
	byCode   map[int]*Finding
}

// sharedIndex is built on first use, so that linking the package costs nothing.
var sharedIndex = sync.OnceValue(func() *index {
	x := &index{buckets: make([][]phrase, 1), byName: map[string]*Finding{}, byCode: map[int]*Finding{}}
	for code := range cudaerr.All() {
		if code == 0 {
			continue
		}
		f := cudaFinding(code)
		x.byCode[f.Code] = &f
		x.byName[fold(code.Name())] = &f
		x.byName[fold(code.RuntimeName())] = &f
	}
	for _, p := range phrases() {
		bucket := &x.bucketOf[hash([]byte(p.text))]
		if *bucket == 0 {
			*bucket = uint8(len(x.buckets))
			x.buckets = append(x.buckets, nil)
		}
		x.buckets[*bucket] = append(x.buckets[*bucket], p)
	}
	return x
})

func hash(text []byte) uint32 {
	return binary.LittleEndian.Uint32(text) * 0x9e3779b1 >> (32 - hashBits)
}

// next returns the first position in text[from:to] where a phrase may start, and
// the phrases to try there. It returns none at the end.
func (x *index) next(text []byte, from, to int) (int, []phrase) {
	to = min(to, len(text)-keySize+1)
	for i := from; i < to; i++ {
		if bucket := x.bucketOf[hash(text[i:i+keySize])]; bucket != 0 {
			return i, x.buckets[bucket]
		}
	}
	return to, nil
}
