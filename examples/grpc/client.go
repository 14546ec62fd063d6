package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// echoAll makes n unary calls, one after another.
func echoAll(ctx context.Context, c *grpc.ClientConn, payload []byte, n int) error {
	for range n {
		var answer wrapperspb.BytesValue
		if err := c.Invoke(ctx, methodPrefix+"Echo", wrapperspb.Bytes(payload), &answer); err != nil {
			return err
		}
		if !bytes.Equal(answer.GetValue(), payload) {
			return errors.New("the echo differs from the message")
		}
	}
	return nil
}

// streamAll sends n messages on one stream, and waits until the server has counted them.
func streamAll(ctx context.Context, c *grpc.ClientConn, payload []byte, n int) error {
	stream, err := c.NewStream(ctx, &countStream, methodPrefix+"Count")
	if err != nil {
		return err
	}
	for range n {
		if stream.SendMsg(wrapperspb.Bytes(payload)) != nil {
			break // RecvMsg has the reason
		}
	}
	var total wrapperspb.UInt64Value
	if err := errors.Join(stream.CloseSend(), stream.RecvMsg(&total)); err != nil {
		return err
	}
	if sent := uint64(n) * uint64(len(payload)); total.GetValue() != sent {
		return fmt.Errorf("the server counted %d bytes of %d", total.GetValue(), sent)
	}
	return nil
}
