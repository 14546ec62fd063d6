package fifo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueActsAsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var model []int
		next := 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 9).Draw(t, "count") {
					slot := q.Add()
					if *slot != 0 {
						t.Fatalf("a new slot holds %d", *slot)
					}
					next++
					*slot, model = next, append(model, next)
				}
			},
			"pop": func(t *rapid.T) {
				out := make([]int, rapid.IntRange(0, 9).Draw(t, "room"))
				n := min(len(out), len(model))
				if got := out[:q.PopInto(out)]; !slices.Equal(got, model[:n]) {
					t.Fatalf("popped %v, want %v", got, model[:n])
				}
				model = model[n:]
			},
			"try to add": func(t *rapid.T) {
				slot := q.TryAdd()
				if full := len(model) == len(q.slots); full != (slot == nil) {
					t.Fatalf("with %d of %d slots in use, TryAdd gave %p", len(model), len(q.slots), slot)
				} else if !full {
					next++
					*slot, model = next, append(model, next)
				}
			},
			"remove": func(t *rapid.T) {
				if len(model) == 0 {
					return
				}
				i := rapid.IntRange(0, len(model)-1).Draw(t, "index")
				if got := q.Remove(i); got != model[i] {
					t.Fatalf("removed %d, want %d", got, model[i])
				}
				model = slices.Delete(model, i, i+1)
			},
		})
	})
}
