package match

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Few tags make entries collide, and more masks than views make those be evicted.
var (
	tags    = rapid.Uint64Range(0, 40)
	masks   = rapid.SampledFrom([]uint64{0, 0, 0, 1, 2, 3, 6, ^uint64(0)})
	sources = rapid.Uint64Range(1, 3)
)

func drawPattern(t *rapid.T) Pattern {
	return Pattern{tags.Draw(t, "tag"), masks.Draw(t, "ignore"), rapid.Uint64Range(0, 3).Draw(t, "from")}
}

func agrees(p Pattern, tag, source uint64) bool {
	return p.Tag|p.Ignore == tag|p.Ignore && slices.Contains([]uint64{0, source}, p.Source)
}

type posted struct{ Recv[posted] }

func TestPostedFindsTheOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Posted[posted]
		var model, taken []*posted
		var age uint64
		add := func(r *posted) {
			table.Add(&r.Recv)
			model = append(model, r)
			slices.SortFunc(model, func(a, b *posted) int { return cmp.Compare(a.Age, b.Age) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"post": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "count") {
					age++
					r := &posted{Recv[posted]{Pattern: drawPattern(t), Age: age}}
					r.Item = r
					add(r)
				}
			},
			"put back": func(*rapid.T) {
				if len(taken) > 0 {
					add(taken[0])
					taken = taken[1:]
				}
			},
			"arrive": func(t *rapid.T) {
				tag, source := tags.Draw(t, "tag"), sources.Draw(t, "source")
				got := table.Find(tag, source)
				i := slices.IndexFunc(model, func(r *posted) bool { return agrees(r.Pattern, tag, source) })
				if i < 0 && got == nil {
					return
				}
				if i < 0 || got != model[i] {
					t.Fatalf("found %+v, and the oldest that agrees is number %d", got, i)
				}
				table.Remove(&got.Recv)
				model, taken = slices.Delete(model, i, i+1), append(taken, got)
			},
			"": func(t *rapid.T) {
				if !slices.Equal(slices.Collect(table.All()), model) {
					t.Fatal("the receives are not in order of age")
				}
			},
		})
	})
}

type kept struct {
	Message[kept]
	source uint64
}

func TestKeptFindsTheOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Kept[kept]
		var model []*kept
		receive := func(t *rapid.T) {
			for range 4 {
				p := drawPattern(t)
				got := table.Find(&p)
				i := slices.IndexFunc(model, func(m *kept) bool { return agrees(p, m.Tag, m.source) })
				if i < 0 && got == nil {
					continue
				}
				if i < 0 || got != model[i] {
					t.Fatalf("found %+v, and the oldest that agrees is number %d", got, i)
				}
				table.Remove(&got.Message)
				model = slices.Delete(model, i, i+1)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				for range rapid.IntRange(1, 16).Draw(t, "count") {
					m := &kept{source: sources.Draw(t, "source")}
					m.Tag, m.Source, m.Item = tags.Draw(t, "tag"), m.source, m
					table.Add(&m.Message)
					model = append(model, m)
				}
			},
			"receive": receive, "receive more": receive,
			"merge": func(t *rapid.T) {
				from, to := sources.Draw(t, "from"), sources.Draw(t, "to")
				table.Reassign(from, to)
				for _, m := range model {
					if m.source == from {
						m.source = to
					}
				}
			},
		})
	})
}
