package group

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

// pmiClient speaks version 1.1 of the PMI wire protocol. A command and its reply are each one line of
// key=value words, of which the first is cmd. A reply with an rc other than 0 is a refusal.
type pmiClient struct {
	conn net.Conn
	in   *bufio.Reader

	space       string // the job's key-value space
	maxValueLen int
	pastBarrier bool
}

type pmiReply map[string]string

var errPMIRefused = errors.New("the launcher refused")

func newPMIClient(c net.Conn) *pmiClient {
	return &pmiClient{conn: c, in: bufio.NewReaderSize(c, maxLineLen)}
}

func (p *pmiClient) open() error {
	if _, err := p.call("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1"); err != nil {
		return err
	}
	reply, err := p.call("maxes", "cmd=get_maxes")
	if err != nil {
		return err
	}
	if p.maxValueLen, err = strconv.Atoi(reply["vallen_max"]); err != nil {
		return fmt.Errorf("vallen_max: %w", err)
	}
	reply, err = p.call("my_kvsname", "cmd=get_my_kvsname")
	p.space = reply["kvsname"]
	return err
}

func (p *pmiClient) put(key, value string) error {
	// Launchers read a command into a buffer of 1024 bytes, whatever vallen_max says.
	const maxCommandLen = 1023
	command := fmt.Sprintf("cmd=put kvsname=%s key=%s value=", p.space, key)
	if limit := min(p.maxValueLen, maxCommandLen-len(command)); len(value) >= limit {
		return fmt.Errorf("this rank's job and endpoint names take %d bytes, and a value must be under %d", len(value), limit)
	}
	_, err := p.call("put_result", "%s%s", command, value)
	return err
}

// leave ends the conversation. Nothing depends on the answer.
func (p *pmiClient) leave() { _, _ = p.call("finalize_ack", "cmd=finalize") } //nolint:misspell // PMI's spelling

func (p *pmiClient) send(format string, args ...any) error {
	_, err := fmt.Fprintf(p.conn, format+"\n", args...)
	return err
}

// call sends a command and returns its reply. The end of a barrier may come in between.
func (p *pmiClient) call(expected, format string, args ...any) (pmiReply, error) {
	if err := p.send(format, args...); err != nil {
		return nil, err
	}
	wasPast := p.pastBarrier
	reply, err := p.receive()
	if err == nil && p.pastBarrier && !wasPast {
		reply, err = p.receive()
	}
	if err == nil && reply["cmd"] != expected {
		err = fmt.Errorf("it answered %q in place of %s", reply["cmd"], expected)
	}
	return reply, err
}

// awaitBarrier returns os.ErrDeadlineExceeded if ctx ends first, and can then be called again.
func (p *pmiClient) awaitBarrier(ctx context.Context) error {
	if p.pastBarrier {
		return nil
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = p.conn.SetReadDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	_, err := p.in.Peek(1)
	if !stop() {
		<-interrupted
		_ = p.conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return err
	}
	reply, err := p.receive()
	if err == nil && !p.pastBarrier {
		err = fmt.Errorf("it answered %q in place of barrier_out", reply["cmd"])
	}
	return err
}

func (p *pmiClient) receive() (pmiReply, error) {
	line, err := p.in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	reply, err := parsePMIReply(string(line))
	p.pastBarrier = p.pastBarrier || err == nil && reply["cmd"] == "barrier_out"
	return reply, err
}

func parsePMIReply(line string) (pmiReply, error) {
	reply := make(pmiReply)
	for word := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(word, "=")
		reply[key] = value
	}
	if reply["cmd"] == "" {
		return nil, fmt.Errorf("%.80q is no reply of PMI-1", line)
	}
	if rc, ok := reply["rc"]; ok && rc != "0" {
		return nil, fmt.Errorf("%w: %.200q", errPMIRefused, strings.TrimSpace(line))
	}
	return reply, nil
}
