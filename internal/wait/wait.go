// Package wait holds the two ways in which the node's goroutines wait.
package wait

import (
	"context"
	"sync"
	"time"
)

// For waits for d, or until ctx ends. It reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Value is a value whose changes can be awaited. A slow reader skips to the
// latest and never holds up the writer. The zero Value is ready for use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get returns the value, and a channel that is closed when it is next set.
func (v *Value[T]) Get() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set replaces the value.
func (v *Value[T]) Set(value T) {
	v.Update(func(t *T) { *t = value })
}

// Update changes the value in place. Readers hold shallow copies of it.
func (v *Value[T]) Update(change func(*T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.value)
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Until calls done with the value, and again after each change, until it
// returns true or ctx ends. It returns the last value that it saw.
func (v *Value[T]) Until(ctx context.Context, done func(T) bool) (T, error) {
	for {
		value, changed := v.Get()
		if done(value) {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
	}
}
