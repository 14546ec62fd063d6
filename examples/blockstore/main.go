// Blockstore shows what remote memory access is for. A client's request holds no data, only a handle on its
// buffer. The server reads that buffer straight into a block, or writes a block straight into it, when it is
// ready to. So one spare block is all the staging memory, however many clients ask at once, and on RDMA hardware the
// client's CPU moves nothing.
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

	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

const (
	blockSize  = 4 << 20
	blockCount = 16
	// maxMessage is the room for a request or a reply.
	maxMessage = 1024
	timeout    = time.Minute
)

type request struct {
	Put    bool
	Block  int
	Buffer fabric.Remote
	Len    int // of the data for a put
}

type reply struct {
	Len int
	Err string
}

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
	block, err := strconv.Atoi(args[2])
	if err != nil {
		return usage
	}
	switch strings.ToLower(args[1]) {
	case "put":
		data, err := io.ReadAll(io.LimitReader(os.Stdin, blockSize+1))
		if err != nil {
			return err
		} else if len(data) > blockSize {
			return fmt.Errorf("the input is longer than a block of %d bytes", blockSize)
		}
		_, err = call(ctx, args[0], request{Put: true, Block: block, Len: len(data)}, data)
		return err
	case "get":
		data := make([]byte, blockSize)
		n, err := call(ctx, args[0], request{Block: block}, data)
		if err == nil {
			_, err = os.Stdout.Write(data[:n])
		}
		return err
	}
	return usage
}
