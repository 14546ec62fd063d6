// Blockstore is a storage service on package rpc. A client's request holds no data, only a loan of its buffer.
// The server pulls that buffer straight into a block, or pushes a block straight into it, when it is ready to.
// So a few spare blocks are all the staging memory, however many clients ask at once.
//
//	blockstore -listen :7000
//	blockstore server:7000 put 3 < file
//	blockstore server:7000 get 3 > copy
//
// FI_PROVIDER picks the provider.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	_ "github.com/go-ofi/gofabric/providers/all"
	"github.com/go-ofi/gofabric/rpc"
)

const (
	blockSize  = 4 << 20
	blockCount = 16
	timeout    = time.Minute
)

func main() {
	log.SetFlags(0)
	listen := flag.String("listen", "", "serve at this `address`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *listen, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listen string, args []string) error {
	usage := errors.New("usage: blockstore -listen ADDRESS, or blockstore ADDRESS put|get BLOCK")
	if listen != "" && len(args) == 0 {
		return serve(ctx, listen)
	} else if listen != "" || len(args) != 3 {
		return usage
	}
	address, block := args[0], args[2]
	switch strings.ToLower(args[1]) {
	case "put":
		data, err := io.ReadAll(io.LimitReader(os.Stdin, blockSize+1))
		if err != nil {
			return err
		} else if len(data) > blockSize {
			return fmt.Errorf("the input is longer than a block of %d bytes", blockSize)
		}
		_, err = call(ctx, address, "put", block, rpc.Bulk{Send: [][]byte{data}})
		return err
	case "get":
		data := make([]byte, blockSize)
		reply, err := call(ctx, address, "get", block, rpc.Bulk{Recv: [][]byte{data}})
		if err != nil {
			return err
		}
		n, err := strconv.Atoi(string(reply))
		if err != nil || n < 0 || n > len(data) {
			return fmt.Errorf("the server claims that the block has %.20q bytes", reply)
		}
		_, err = os.Stdout.Write(data[:n])
		return err
	}
	return usage
}

func call(ctx context.Context, address, method, block string, b rpc.Bulk) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := rpc.Config{}.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	reply, err := client.CallBulk(ctx, method, []byte(block), b)
	return reply, errors.Join(err, client.Close())
}
