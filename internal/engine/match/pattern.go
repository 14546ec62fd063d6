// Package match pairs messages with receives, oldest first, in a time that does not grow with their number.
//
// Both sides keep one list in order of age. Most traffic matches near its front and never needs more. Only
// when that fails are the entries indexed, each once, by what a match must agree on.
package match

// nearFront is how many entries are tried before an index is.
const nearFront = 8

// Pattern is what a receive accepts.
type Pattern struct {
	Tag, Ignore uint64
	Source      uint64 // zero accepts any
}

// Accepts reports whether a message matches.
func (p *Pattern) Accepts(tag, source uint64) bool {
	return (p.Tag^tag)&^p.Ignore == 0 && (p.Source == 0 || p.Source == source)
}

// shape is what patterns must have in common to share an index.
type shape struct {
	ignore   uint64
	directed bool
}

func (p *Pattern) shape() shape { return shape{p.Ignore, p.Source != 0} }

type key struct{ tag, source uint64 }

func (s shape) key(tag, source uint64) key {
	if !s.directed {
		source = 0
	}
	return key{tag &^ s.ignore, source}
}
