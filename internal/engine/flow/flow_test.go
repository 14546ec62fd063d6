package flow

import (
	"testing"

	"pgregory.net/rapid"
)

// route is one sender and its receiver, with credit on its way between them.
type route struct {
	sender  Sender
	account Account
	window  Window
	held    []int
	inPost  []Limits
	serial  uint64
}

func (r *route) grant() (answer bool) {
	limits, answer, tell := r.window.Grant(true)
	if tell {
		r.inPost = append(r.inPost, limits)
	}
	return answer
}

// send reports whether a message has gone, and whether eagerly.
func (r *route) send(t *rapid.T, size int) (sent, eager bool) {
	r.serial++
	verdict := r.sender.Decide(size, r.serial, r.serial)
	if verdict == Ask {
		r.window.Ask(uint64(size))
		if !r.grant() {
			t.Fatal("a request for credit got no answer")
		}
		r.sender.Raise(r.inPost[len(r.inPost)-1], true)
		verdict = r.sender.Decide(size, r.serial, r.serial)
	}
	if verdict == Wait {
		return false, false
	}
	if verdict == Rendezvous {
		size = 0
	}
	if left := r.window.Left(); left.Messages == 0 || left.Bytes < size {
		t.Fatalf("%d bytes were sent into a window of %+v", size, left)
	}
	r.sender.Spend(size)
	r.window.Spend(Amount{1, size})
	r.account.Hold(Amount{1, size})
	if r.held = append(r.held, size); r.window.Low() {
		r.grant()
	}
	return true, verdict == Eager
}

// Credit may come late, twice and out of order, and still no limit is passed and nobody is left without.
func TestCreditKeepsItsLimitsAndComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := Pool{Cap: rapid.SampledFrom([]int{1, 100_000, 1 << 30}).Draw(t, "cap")}
		limit := Amount{rapid.SampledFrom([]int{1, 5, 4096}).Draw(t, "messages"), rapid.SampledFrom([]int{1, 30_000, 4 << 20}).Draw(t, "bytes")}
		routes := make([]*route, 3)
		for i := range routes {
			r := &route{account: pool.NewAccount(limit)}
			r.window, routes[i] = r.account.NewWindow(), r
			r.grant()
		}
		pick := rapid.SampledFrom(routes)
		receive := func(r *route) {
			r.account.Hold(Amount{1, r.held[0]}.Minus())
			if r.held = r.held[1:]; r.window.Low() {
				r.grant()
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				r, size := pick.Draw(t, "route"), rapid.SampledFrom([]int{0, 900, 20_000, 1 << 20}).Draw(t, "size")
				for range rapid.IntRange(1, 80).Draw(t, "count") {
					r.send(t, size)
				}
			},
			"receive": func(t *rapid.T) {
				if r := pick.Draw(t, "route"); len(r.held) > 0 {
					receive(r)
				}
			},
			"hear": func(t *rapid.T) {
				r := pick.Draw(t, "route")
				r.sender.Raise(rapid.SampledFrom(r.inPost).Draw(t, "credit"), false)
			},
			"": func(t *rapid.T) {
				for _, r := range routes {
					if held := r.account.held; held.Messages > limit.Messages || held.Bytes > limit.Bytes {
						t.Fatalf("%+v are held, beyond %+v", held, limit)
					}
				}
				if floor := (Amount{floorMessages, floorBytes}).cost(); pool.held+pool.granted > pool.Cap+len(routes)*floor {
					t.Fatalf("the pool is at %+v", pool)
				}
			},
		})
		for _, r := range routes {
			for len(r.held) > 0 {
				receive(r)
			}
			r.sender.Raise(r.inPost[len(r.inPost)-1], false)
			if sent, eager := r.send(t, 1); !sent || !eager {
				t.Fatalf("with nothing held, a byte cannot be sent: %+v", r.window)
			}
		}
	})
}

func TestCreditGrowsToThePathWithinTheCap(t *testing.T) {
	const first, limit = 4 << 20, 1 << 30
	for inFlight, want := range map[int]int{1 << 20: first, 20 << 20: 20 << 20, limit: limit / 16} {
		account := (&Pool{Cap: limit}).NewAccount(Amount{Messages: 4096, Bytes: first})
		w := account.NewWindow()
		for range 20 {
			w.Ask(limit)
			w.Grant(true)
			if w.Spend(Amount{Messages: 1, Bytes: w.Left().Bytes}); w.Turned(0) {
				w.Grow(inFlight)
			}
		}
		w.Ask(limit)
		if w.Grant(true); w.Left().Bytes != want {
			t.Errorf("on a path that holds %d bytes the credit is %d, not %d", inFlight, w.Left().Bytes, want)
		}
	}
}
