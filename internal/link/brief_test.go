package link

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBriefHasTheEncodingOfItsHeader(t *testing.T) {
	for _, want := range []Header{
		{Kind: Message, Ack: 0x01020304, Len: 64, Size: 64},
		{Kind: Message, Flags: Tagged, Ack: 1<<32 - 1, Tag: 0x1122334455667788},
	} {
		b := NewBrief(want.Flags == Tagged, 0x1122334455667788, want.Ack)
		var long, short [MinHeaderLen]byte
		want.Encode(long[:])
		if b.Encode(&short, want.Len); short != long {
			t.Errorf("%+v is % x in short, and % x at length", want, short, long)
		}
		var got Header
		got.Expand(b, want.Len)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("expanded (-want +got):\n%s", diff)
		}
		if back, size, ok := DecodeBrief(&long); !ok || back != b || size != want.Size {
			t.Errorf("%+v decodes as %+v, %d, %t", want, back, size, ok)
		}
	}
}

func TestOnlyATagAndASizeMayDifferInARun(t *testing.T) {
	for _, c := range []struct {
		first Brief
		next  Header
		alike bool
	}{
		{NewBrief(true, 1, 5), Header{Kind: Message, Flags: Tagged, Tag: 2, Ack: 5, Len: 9, Size: 9}, true},
		{NewBrief(true, 1, 5), Header{Kind: Message, Flags: Tagged, Tag: 1, Ack: 6}, false},
		{NewBrief(true, 1, 5), Header{Kind: Message, Ack: 5}, false},
		{NewBrief(true, 1, 5), Header{Kind: Message, Flags: Tagged | WantAck, Ack: 5}, false},
		{NewBrief(true, 1, 5), Header{Kind: Message, Flags: Tagged, Ack: 5, Len: 1, Size: 2}, false},
		{NewBrief(false, 0, 5), Header{Kind: Message, Ack: 5, Tag: 2}, false},
	} {
		var frame [MaxHeaderLen]byte
		c.next.Encode(frame[:])
		if _, _, alike := c.first.DecodeAlike((*[MinHeaderLen]byte)(frame[:])); alike != c.alike {
			t.Errorf("%+v is like %+v: %t", c.next, c.first, alike)
		}
	}
}

// What the short way takes must mean the same on the long one.
func FuzzDecodeBrief(f *testing.F) {
	for _, h := range []Header{
		{Kind: Message, Flags: Tagged, Tag: 7, Len: 3, Size: 3}, {Kind: Message, Tag: 7}, {Kind: Message, Flags: WantAck},
		{Kind: Message, Flags: HasData, Data: 1}, {Kind: Message, Len: 1, Size: 2}, {Kind: Write, NPieces: 1}, {Kind: Ack},
	} {
		b := make([]byte, MaxHeaderLen)
		f.Add(b[:h.Encode(b)])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < MinHeaderLen {
			return
		}
		short, size, ok := DecodeBrief((*[MinHeaderLen]byte)(frame))
		if !ok || size >= 1<<31 { // which no link has room for
			return
		}
		if tag, alikeSize, alike := short.DecodeAlike((*[MinHeaderLen]byte)(frame)); !alike || tag != short.Tag || alikeSize != size {
			t.Errorf("%+v of %d bytes is not like itself: tag %d, %d bytes, %t", short, size, tag, alikeSize, alike)
		}
		var h Header
		n, err := h.Decode(frame)
		if long, isBrief := h.Brief(); err != nil || n != MinHeaderLen || !isBrief || long != short || h.Size != size {
			t.Errorf("in short it is %+v of %d bytes, and at length %+v, %d, %v", short, size, h, n, err)
		}
	})
}
