package match

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/go-ofi/gofabric/internal/driver"
)

// Few tags make entries collide.
var (
	tags    = rapid.Uint64Range(0, 40)
	masks   = rapid.SampledFrom([]uint64{0, 0, 0, 1, 2, 3, 6, ^uint64(0)})
	tokens  = rapid.SampledFrom([]any{nil, 1, 2, "1", []int{1}})
	sources = rapid.Uint64Range(1, 3)
)

func drawPattern(t *rapid.T) Pattern {
	return Pattern{tags.Draw(t, "tag"), masks.Draw(t, "ignore"), rapid.Uint64Range(0, 3).Draw(t, "from")}
}

func agrees(p Pattern, tag, source uint64) bool {
	return p.Tag|p.Ignore == tag|p.Ignore && slices.Contains([]uint64{0, source}, p.Source)
}

type posted struct{ Entry[posted] }

func TestPostedFindsTheOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Posted[posted]
		var model, taken []*posted
		var age uint64
		add := func(r *posted) {
			table.Add(&r.Entry)
			model = append(model, r)
			slices.SortFunc(model, func(a, b *posted) int { return cmp.Compare(a.Age, b.Age) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"post": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "count") {
					age++
					r := &posted{Entry[posted]{Pattern: drawPattern(t), Age: age, Token: tokens.Draw(t, "token"), Private: rapid.Bool().Draw(t, "private")}}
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
				table.Remove(&got.Entry)
				model, taken = slices.Delete(model, i, i+1), append(taken, got)
			},
			"cancel": func(t *rapid.T) {
				token := tokens.Filter(driver.Comparable).Draw(t, "token")
				got := table.FindToken(token)
				if i := slices.IndexFunc(model, func(r *posted) bool { return !r.Private && r.Token == token }); i >= 0 && got == model[i] {
					table.Remove(&got.Entry)
					model = slices.Delete(model, i, i+1)
				} else if i >= 0 || got != nil {
					t.Fatalf("found %+v, and the oldest with that token is number %d", got, i)
				}
			},
			"redirect": func(t *rapid.T) {
				if len(model) > 0 {
					r := rapid.SampledFrom(model).Draw(t, "receive")
					table.Change(&r.Entry, func() { r.Source = sources.Draw(t, "source") })
				}
			},
			"": func(t *rapid.T) {
				if !slices.Equal(slices.Collect(table.All()), model) {
					t.Fatal("the receives are not in order of age")
				}
			},
		})
	})
}

type arrived struct{ Message[arrived] }

func TestUnexpectedFindsTheOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Unexpected[arrived]
		var model, taken []*arrived
		var age uint64
		receive := func(t *rapid.T) {
			for range 4 {
				p := drawPattern(t)
				got := table.Find(&p)
				i := slices.IndexFunc(model, func(m *arrived) bool { return agrees(p, m.Tag, m.Source) })
				if i < 0 && got == nil {
					continue
				}
				if i < 0 || got != model[i] {
					t.Fatalf("found %+v, and the oldest that agrees is number %d", got, i)
				}
				table.Remove(&got.Message)
				model, taken = slices.Delete(model, i, i+1), append(taken, got)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				for range rapid.IntRange(1, 16).Draw(t, "count") {
					m := new(arrived)
					if len(taken) > 0 { // as a pool would
						m, taken = taken[0], taken[1:]
					}
					age++
					m.Tag, m.Source, m.Item, m.Age = tags.Draw(t, "tag"), sources.Draw(t, "source"), m, age
					table.Add(&m.Message)
					model = append(model, m)
				}
			},
			"receive": receive, "receive more": receive,
			"put back": func(*rapid.T) {
				if len(taken) > 0 {
					table.Add(&taken[0].Message)
					table.Reindex()
					model, taken = append(model, taken[0]), taken[1:]
					slices.SortFunc(model, func(a, b *arrived) int { return cmp.Compare(a.Age, b.Age) })
				}
			},
			"merge": func(t *rapid.T) {
				from, to := sources.Draw(t, "from"), sources.Draw(t, "to")
				table.Reindex()
				for _, m := range model {
					if m.Source == from {
						m.Source = to
					}
				}
			},
		})
	})
}

func TestMoreMasksThanViewsStillMatch(t *testing.T) {
	const count = 3 * maxViews
	var table Unexpected[arrived]
	for i := range uint64(count) {
		m := new(arrived)
		m.Tag, m.Source, m.Item, m.Age = i<<32, 1, m, i+1
		table.Add(&m.Message)
	}
	for range staleUses / maxViews {
		for i := range uint64(count) {
			if got := table.Find(&Pattern{Tag: i << 32, Ignore: i}); got == nil || got.Age != i+1 || len(table.views) > maxViews {
				t.Fatalf("mask %d found %+v, with %d views", i, got, len(table.views))
			}
		}
	}
}
