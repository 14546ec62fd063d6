package engine_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

// mutant is a bug to plant in the engine, by replacing the one place in a file that has the old text.
type mutant struct{ name, file, old, new string }

var mutants = []mutant{
	{"an inject keeps the caller's buffer", "post.go", "t.ownPayload()", "_ = t"},
	{"a send completes while the link has its buffer", "send.go", "if result == link.Pending {\n\t\tc.lend(t)", "if result == link.Pending {\n\t\tc.lend(c.newReply(0))"},
	{"a message passes one that waits", "schedule.go", "case p.waiting.Len() > 0 || !c.mayStartMessage(t):", "case !c.mayStartMessage(t):"},
	{"a direct access passes a framed one", "direct.go", "o.lastAccess <= o.acked && ", ""},
	{"Delivery is ignored", "transmit.go", "t.wantAck = op.Flags&driver.Delivery != 0", "t.wantAck = false"},
	{"a write succeeds before it is applied", "transmit.go", "t.flags&driver.Local == 0 && !unseen", "false && !unseen"},
	{"a denial is taken for success", "answer.go", "out.awaiting.Pop().finish(err)", "out.awaiting.Pop().finish(nil)"},
	{"a canceled offer is delivered", "transmit.go", "t.conn.control(control{kind: link.Revoke, id: t.id})", "t.err = cause"},
	{"a message that is taken half-way loses its start", "message.go", "in.into.fill(m.payload.Bytes[:m.size-in.missing])", "in.into.fill(make([]byte, m.size-in.missing))"},
	{"credit ignores what is kept", "credit.go", "min(bytes, e.PeerBytes-kept.bytes)", "min(bytes, e.PeerBytes)"},
	{"credit never returns", "message.go", "w.sentCredit && w.granted.envelopes <= w.low.envelopes", "w.sentCredit && false"},
	{"a sender does not ask for credit", "schedule.go", "case t.serial <= credit.answeredUpTo:", "case true:"},
	{"a full link is never tried again", "answer.go", "c.out.full = false\n\tc.markDirty()", "c.out.full = false"},
	{"room in a queue wakes nobody", "transmit.go", "p.pending == e.TxDepth-1 || e.closing", "e.closing"},
	{"Close forgets unconfirmed sends", "loss.go", "c.ep.undelivered.add(unconfirmed, c.ep.wrap(\"send\", p, err))", ""},
	{"a lost connection keeps its offers", "loss.go", "\tc.failOffers(err)\n", ""},
	{"a receive whose message is cut off is dropped", "receive.go", "r.got, r.conn = envelope{}, nil\n\t\tr.seekAgain()", ""},
	{"silence is never noticed", "liveness.go", "case life.silence >= ticksToFail*interval, ", "case "},
	{"a healthy peer is not pinged", "liveness.go", "c.control(control{kind: link.Ping})", "_ = link.Ping"},
	{"an end does not wait for the choice among crossed dials", "attach.go", "case e.id < h.ID:", "case e.id < h.ID:\n\t\tc.choose()\n\t\tc.open()"},
	{"an alias's queue is merged out of order", "peer.go", "prev.serial > t.serial", "true"},
	{"a region closes under a transfer", "region.go", "if r.users > 0 {", "if false {"},
	{"a plain send passes those that wait", "express.go", "!c.peer.clearAhead() || ", ""},
	{"a plain send spends no credit", "express.go", "c.spendCredit(size)", ""},
	{"a plain receive ignores what is kept", "line.go", "kept.Len()|len(box.starved) != 0", "kept == nil"},
	{"a receive in line passes a posted one", "line.go", " || older.Len() > 0", " || older == nil"},
	{"a receive in line takes any message", "line.go", "!r.Accepts(b.Tag, p.key) || ", ""},
	{"a run passes a posted receive", "line.go", "if older.Len() > 0", "if older == nil"},
	{"a run takes any message", "line.go", " || !r.Accepts(tag, c.peer.key)", ""},
	{"a run is not acknowledged", "line.go", "c.in.received += uint64(run.envelopes)", ""},
	{"a run's credit never returns", "line.go", "c.spendWindow(run)", "false"},
	{"a run forgets a blocked caller", "line.go", " || !r.wantsEntry()", ""},
	{"a receive in line cannot be ended", "inbox.go", "b.settle()", ""},
}

// TestMutants shows that the simulation can fail. Each mutant needs a build of its own, so without
// GOFABRIC_LONG it only checks that they still fit the source.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			source := string(must(os.ReadFile(m.file)))
			if n := strings.Count(source, m.old); n != 1 {
				t.Fatalf("%s has %q %d times; bring the mutant up to date", m.file, m.old, n)
			}
			if testenv.Long() {
				wantCaught(t, m.file, strings.Replace(source, m.old, m.new, 1))
			}
		})
	}
}

var caught = regexp.MustCompile(`failed after .*|panic: .*|flaky test.*`)

func wantCaught(t *testing.T, file, source string) {
	dir := t.TempDir()
	planted, overlay := filepath.Join(dir, file), filepath.Join(dir, "overlay.json")
	must(0, os.WriteFile(planted, []byte(source), 0o600))
	must(0, os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": map[string]string{must(filepath.Abs(file)): planted}})), 0o600))
	out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSimulation$", ".",
		"-rapid.seed=1", "-rapid.checks=3000", "-rapid.shrinktime=0s").CombinedOutput()
	how := caught.Find(out)
	if how == nil || strings.Contains(string(how), "test timed out") {
		t.Fatalf("it was not caught:\n%s", out)
	}
	t.Logf("%s", how)
}
