package main

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The service is written out, so that the example needs no protoc. Generated code works the same way.
//
//	service Echo {
//	  rpc Echo(BytesValue) returns (BytesValue);
//	  rpc Count(stream BytesValue) returns (UInt64Value);
//	  rpc Chat(stream BytesValue) returns (stream BytesValue);
//	}
var service = grpc.ServiceDesc{
	ServiceName: "example.Echo",
	Methods:     []grpc.MethodDesc{{MethodName: "Echo", Handler: echo}},
	Streams:     []grpc.StreamDesc{countStream, chatStream},
}

var (
	countStream = grpc.StreamDesc{StreamName: "Count", Handler: count, ClientStreams: true}
	chatStream  = grpc.StreamDesc{StreamName: "Chat", Handler: chat, ClientStreams: true, ServerStreams: true}
)

const methodPrefix = "/example.Echo/"

func echo(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC's signature
	message := new(wrapperspb.BytesValue)
	return message, decode(message)
}

func count(_ any, stream grpc.ServerStream) error {
	var total uint64
	for {
		var message wrapperspb.BytesValue
		if err := stream.RecvMsg(&message); errors.Is(err, io.EOF) {
			return stream.SendMsg(wrapperspb.UInt64(total))
		} else if err != nil {
			return err
		}
		total += uint64(len(message.GetValue()))
	}
}

func chat(_ any, stream grpc.ServerStream) error {
	for {
		var message wrapperspb.BytesValue
		if err := stream.RecvMsg(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.SendMsg(&message); err != nil {
			return err
		}
	}
}
