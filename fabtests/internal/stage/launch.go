package stage

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
)

// Launcher starts a side B, and returns the control connection to it. Closing that ends B.
type Launcher func() (io.ReadWriteCloser, error)

// childSetting marks a process that is a side B.
const childSetting = "GOFABRIC_SUITE_CHILD"

// InGoroutine runs B in this process.
func InGoroutine(cases []Case) Launcher {
	return behindPipe(func(conn io.ReadWriteCloser) {
		c := newControl(conn)
		playB(c, cases)
		c.send(message{Kind: kindEnded})
	})
}

// InChild runs B in this program again, which with these arguments must call [ServeIfChild].
func InChild(args ...string) Launcher {
	return behindPipe(func(conn io.ReadWriteCloser) { Relay(conn, args...) })
}

func behindPipe(serve func(io.ReadWriteCloser)) Launcher {
	return func() (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go func() {
			serve(far)
			_ = far.Close()
		}()
		return near, nil
	}
}

// ServeIfChild plays side B and exits, if that is what this process was started for.
func ServeIfChild(cases []Case) {
	if os.Getenv(childSetting) != "" {
		playB(newControl(standardStreams{}), cases)
		os.Exit(0)
	}
}

// controlMark sets control messages apart from whatever else a child prints.
const controlMark = "\x01control "

type standardStreams struct{}

func (standardStreams) Read(b []byte) (int, error) { return os.Stdin.Read(b) }
func (standardStreams) Close() error               { return nil }

func (standardStreams) Write(b []byte) (int, error) {
	_, err := os.Stdout.WriteString("\n" + controlMark + string(b))
	return len(b), err
}

func playB(c *control, cases []Case) {
	start, err := c.receive()
	if err != nil || start.Role == nil {
		return
	}
	r := start.Role
	s := newSide(context.Background(), r.Config.withDefaults(), r.Type)
	s.Restarted = r.Restarted
	s.follow(c)
	err = s.play(func() {
		i := slices.IndexFunc(cases, func(c Case) bool { return c.Name == r.Case })
		if i < 0 {
			s.Fatalf("this build has no case %q; run the same version on both hosts", r.Case)
		}
		cases[i].Run(s)
	})
	if s.stuck {
		c.send(message{Kind: kindFailed, Text: fmt.Sprint(err)})
	}
}
