package ring

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// onHeap makes a ring that the race detector can see.
func onHeap() (Memory, *Writer, *Reader) {
	mem := Memory{Data: new([Size]byte), Indexes: new(Indexes)}
	w, r := NewWriter(mem), NewReader(mem)
	return mem, &w, &r
}

func put(w *Writer, kind Kind, body []byte) bool {
	return w.Write(kind, body[:min(16, len(body)/2)], body[min(16, len(body)/2):])
}

// take returns the next record that is not a filler, or a filler if there is none.
func take(r *Reader) (kind Kind, body []byte) {
	for kind == Filler && r.Ready() {
		kind, body = r.Next()
	}
	return kind, body
}

func TestGoldenBytes(t *testing.T) {
	mem, w, _ := onHeap()
	put(w, 1, []byte("abc"))
	put(w, 7, make([]byte, 121))
	put(w, 2, []byte("z"))
	for at, want := range map[int]string{0: "0000008003000001616263", 128: "0100008079000007", 384: "03000080010000027a"} {
		if got := hex.EncodeToString(mem.Data[at:][:len(want)/2]); got != want {
			t.Errorf("at %d: %s, want %s; a new layout needs a new wire.Version", at, got, want)
		}
	}
}

func TestRecordsCrossInOrder(t *testing.T) {
	_, w, r := onHeap()
	noise := make([]byte, 2*MaxBody)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	record := func(rng *rand.Rand) (Kind, []byte) {
		return Kind(1 + rng.IntN(254)), noise[rng.IntN(MaxBody):][:rng.IntN(MaxBody>>rng.IntN(16)+1)]
	}
	const records = 3000
	go func() {
		rng := rand.New(rand.NewPCG(1, 2))
		for range records {
			for kind, body := record(rng); !put(w, kind, body) && t.Context().Err() == nil; {
				runtime.Gosched()
			}
		}
	}()
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range records {
		kind, body := take(r)
		for ; kind == Filler; kind, body = take(r) {
			runtime.Gosched()
		}
		if wantKind, want := record(rng); kind != wantKind || !bytes.Equal(body, want) {
			t.Fatalf("record %d: kind %d, %d bytes; want kind %d, %d bytes", i, kind, len(body), wantKind, len(want))
		}
		if r.Due() {
			r.Release()
		}
	}
}

func TestAnOldBodyIsNotTakenForAMark(t *testing.T) {
	_, w, r := onHeap()
	for w.Written() < Size {
		body := make([]byte, 4*Align-markLen)
		for at := Align; at < len(body); at += Align {
			binary.NativeEndian.PutUint64(body[at-markLen:], uint64(stamp(w.Written()+uint64(at)+Size))|1<<56)
		}
		put(w, 1, body)
		take(r)
		r.Release()
	}
	for w.Written() < 2*Size {
		put(w, 2, nil)
		if kind, _ := take(r); kind != 2 || r.Ready() {
			t.Fatalf("at %d: kind %d, and another is ready: %v", w.Written(), kind, r.Ready())
		}
	}
}

func TestAnEmptiedRingHasRoomWithoutAFinalRelease(t *testing.T) {
	_, w, r := onHeap()
	for i := range 5000 {
		if !w.Fits(MaxBody) || !put(w, 1, make([]byte, i*37%MaxBody)) {
			t.Fatalf("no room after %d records", i)
		}
		if take(r); r.Due() {
			r.Release()
		}
	}
}

func TestFalseIndexesAreFound(t *testing.T) {
	mem, w, r := onHeap()
	put(w, 1, []byte("x"))
	mem.Data[0] ^= 1
	if !r.Lost() {
		t.Error("a destroyed mark is not found")
	}
	mem.Tail.Store(w.Written() + Align)
	if w.Drained() || !w.Corrupt() || put(w, 1, nil) {
		t.Error("the writer believed a tail beyond its head")
	}
}

// Each round, the writer publishes just as the reader goes to sleep. The two threads start together, with a
// skew that sweeps across the window in which a missing fence would lose the wake-up.
func TestNoWakeUpIsLost(t *testing.T) {
	_, w, r := onHeap()
	sleeper := &new([16]Sleeper)[0]
	var turn, written struct {
		atomic.Int64
		_ [128]byte
	}
	var claimed atomic.Bool
	await := func(v *atomic.Int64, round int64) bool {
		for spins := 1; v.Load() < round; spins++ {
			if spins%4096 == 0 {
				runtime.Gosched()
			}
		}
		return v.Load() == round
	}
	dawdle := func(n int64) {
		for range n {
			turn.Load()
		}
	}
	go func() {
		for round := int64(1); await(&turn.Int64, round); round++ {
			dawdle(round / 512 % 64)
			put(w, 1, nil)
			claimed.Store(sleeper.Claim(Input))
			written.Store(round)
		}
	}()
	defer turn.Store(1 << 62)
	limit := 500 * time.Millisecond
	if testenv.Long() {
		limit *= 40
	}
	for round, start := int64(1), time.Now(); time.Since(start) < limit; round++ {
		turn.Store(round)
		dawdle(round % 512)
		sleeper.Doze(Input)
		seen := r.Ready()
		await(&written.Int64, round)
		if !seen && !claimed.Load() {
			t.Fatalf("round %d: the reader saw no record, and the writer saw no sleeper", round)
		}
		sleeper.Rise()
		take(r)
		r.Release()
	}
}

func TestASleeperIsWokenOnceAndOnlyForItsReason(t *testing.T) {
	var s Sleeper
	s.Doze(Input)
	if room, first, second := s.Claim(Room), s.Claim(Input), s.Claim(Input); room || !first || second {
		t.Errorf("claims for room, input and input again: %v, %v, %v", room, first, second)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(uint16(0), []byte("\x00\x00\x00\x80\x03\x00\x00\x01abc"))
	f.Add(uint16(2047), []byte("\xff\x07\x00\x80\xff\x00\x00\x01"))
	f.Add(uint16(2047), []byte("\xff\x07\x00\x80\x78\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, slot uint16, garbage []byte) {
		mem, _, r := onHeap()
		start := uint64(slot) * Align % Size
		r.position = start
		copy(mem.Data[start:], garbage)
		copy(mem.Data[:start], garbage)
		for kind := Filler; kind != Corrupt && r.Ready(); {
			if kind, _ = r.Next(); r.position > start+2*Size {
				t.Fatalf("took %d bytes in all", r.position-start)
			}
		}
	})
}
