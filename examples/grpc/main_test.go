package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

// start returns a server in another process, and a client of it.
func start(t *testing.T) (*jobs.Process, *grpc.ClientConn) {
	t.Helper()
	server := jobs.Start(t, nil, jobs.Self(t), "-listen", jobs.AnyPort())
	c, err := connect(overFabric, server.Line())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return server, c
}

func TestUnaryAndClientStreamsAtOnce(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		_, c := start(t)
		sizes := []int{0, 1, 64, 8191, 100_000, 1 << 20}
		results := make(chan error, 2*len(sizes))
		for _, size := range sizes {
			payload := bytes.Repeat([]byte("0123456"), size)[:size]
			go func() { results <- echoAll(t.Context(), c, payload, 5) }()
			go func() { results <- streamAll(t.Context(), c, payload, 5) }()
		}
		for range cap(results) {
			if err := <-results; err != nil {
				t.Error(err)
			}
		}
	})
}

func openChat(t *testing.T, c *grpc.ClientConn) grpc.ClientStream {
	t.Helper()
	chat, err := c.NewStream(t.Context(), &chatStream, methodPrefix+"Chat")
	if err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		sent := bytes.Repeat([]byte{byte(i)}, i*i*100)
		var got wrapperspb.BytesValue
		if err := errors.Join(chat.SendMsg(wrapperspb.Bytes(sent)), chat.RecvMsg(&got)); err != nil || !bytes.Equal(got.GetValue(), sent) {
			t.Fatalf("message %d came back as %d other bytes: %v", i, len(got.GetValue()), err)
		}
	}
	return chat
}

func TestStreamBothWays(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		_, c := start(t)
		chat := openChat(t, c)
		if err := errors.Join(chat.CloseSend(), chat.RecvMsg(new(wrapperspb.BytesValue))); !errors.Is(err, io.EOF) {
			t.Errorf("the stream ended with %v, want io.EOF", err)
		}
	})
}

func TestDeadServerIsUnavailable(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		server, c := start(t)
		chat := openChat(t, c)
		server.Signal(os.Kill)
		if err := chat.RecvMsg(new(wrapperspb.BytesValue)); status.Code(err) != codes.Unavailable {
			t.Errorf("the stream ended with %v, want Unavailable", err)
		}
	})
}

func TestProgram(t *testing.T) {
	test := func(t *testing.T, network string) {
		address := jobs.Start(t, nil, jobs.Self(t), "-network", network, "-listen", jobs.AnyPort()).Line()
		for _, mode := range []string{"-stream=false", "-stream", "-beside=1"} {
			out := jobs.Start(t, nil, jobs.Self(t), "-network", network, "-dial", address, "-n", "20", "-warmup", "2", mode).Output()
			var result struct{ Usec float64 }
			if err := json.Unmarshal([]byte(out), &result); err != nil || result.Usec <= 0 {
				t.Errorf("with %s the client printed %q", mode, out)
			}
		}
	}
	t.Run("net", func(t *testing.T) { test(t, "tcp") })
	jobs.OnEachProvider(t, func(t *testing.T) { test(t, overFabric) })
}
