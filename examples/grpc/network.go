package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/go-ofi/gofabric/fabnet"
	_ "github.com/go-ofi/gofabric/providers/all"
)

// overFabric is the network that stands for package fabnet. Any other is package net's.
const overFabric = "fabric"

func listen(ctx context.Context, network, address string) (net.Listener, error) {
	if network != overFabric {
		return net.Listen(network, address)
	}
	return fabnet.Config{}.Listen(ctx, address)
}

func connect(network, address string) (*grpc.ClientConn, error) {
	dial := fabnet.Config{}.Dial
	if network != overFabric {
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	return grpc.NewClient("passthrough:///"+address, grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
}
