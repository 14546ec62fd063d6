package stage

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

// Relay runs a side B in this program again, for the side A at the other end of conn, and returns when
// B has ended. It passes messages both ways, and does to the process what A asks.
func Relay(conn io.ReadWriteCloser, args ...string) {
	a := newControl(conn)
	ended := message{Kind: kindEnded}
	if err := relay(a, args); err != nil {
		ended.Text = err.Error()
	}
	a.send(ended)
}

func relay(a *control, args []string) error {
	start, err := a.receive()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(context.Background(), self, args...)
	child.Env = append(os.Environ(), childSetting+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	var stray, stderr bytes.Buffer
	child.Stderr = &stderr
	stdin, err := child.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	var killed atomic.Bool
	go obey(a, start, stdin, child.Process, &killed)

	played := false
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadString('\n')
		var m message
		if text, ok := strings.CutPrefix(line, controlMark); ok && json.Unmarshal([]byte(text), &m) == nil {
			played = true
			a.send(m)
		} else if line != "\n" {
			stray.WriteString(line)
		}
		if err != nil {
			break
		}
	}
	switch err := child.Wait(); {
	case killed.Load():
	case err != nil:
		return fmt.Errorf("the process of B ended with %w\n%s%s", err, &stray, &stderr)
	case !played:
		return fmt.Errorf("the process of B ended without reaching the suite\n%s%s", &stray, &stderr)
	}
	return nil
}

// obey acts on A's messages, starting with m, and kills the process when they end.
func obey(a *control, m message, stdin io.Writer, p *os.Process, killed *atomic.Bool) {
	for err := error(nil); err == nil && m.Kind != kindKill; m, err = a.receive() {
		switch m.Kind {
		case kindStop:
			if err := stop(p); err != nil {
				a.send(message{Kind: kindFailed, Text: "stopping B: " + err.Error()})
			}
			a.send(m)
		case kindResume:
			_ = resume(p) // if it has ended, A hears of that
		default:
			_ = json.NewEncoder(stdin).Encode(m) // likewise
		}
	}
	killed.Store(true)
	_ = p.Kill()
}
