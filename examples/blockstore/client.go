package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-ofi/gofabric/fabric"
)

// call lends buf to the server for one request, and returns how much of it the server used.
func call(ctx context.Context, address string, r request, buf []byte) (n int, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ep, err := fabric.Open(ctx, fabric.Hints{Caps: fabric.CapRMA, Dest: address})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()
	server, err := ep.AV().Insert(ctx, address)
	if err != nil {
		return 0, err
	}

	region, err := ep.Domain().Register(buf, fabric.RegionAttr{RemoteRead: r.Put, RemoteWrite: !r.Put})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, region.Close()) }()
	r.Buffer = region.Remote()
	message, err := json.Marshal(r)
	if err != nil {
		return 0, err
	}
	if err := ep.Send(ctx, message, server); err != nil {
		return 0, err
	}

	// The server's access needs no call here, and is complete when the reply arrives.
	entry, err := ep.Recv(ctx, make([]byte, maxMessage), server)
	if err != nil {
		return 0, err
	}
	var answer reply
	if err := json.Unmarshal(entry.Buf, &answer); err != nil {
		return 0, err
	}
	if answer.Err != "" {
		return 0, fmt.Errorf("the server refused: %q", answer.Err)
	} else if answer.Len < 0 || answer.Len > len(buf) {
		return 0, fmt.Errorf("the server claims to have used %d bytes of %d", answer.Len, len(buf))
	}
	return answer.Len, nil
}
