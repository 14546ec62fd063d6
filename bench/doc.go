// Bench measures gofabric beside C libfabric, UCX, MPICH, plain sockets and another checkout of itself, in
// interleaved runs, and prints times and ratios as Markdown tables.
//
//	go run ./bench                                          # everything
//	go run ./bench -run ^core -rounds 15                    # the rows that a change is judged by
//	go run ./bench -run ^core -against ../old -peers=false  # those, before and after a change
//	go run ./bench -list                                    # the rows' names
//	go run ./bench -publish                                 # rewrite the figures of the docs
//	go run ./bench -verbs                                   # on an RDMA device, or an emulated one
//
// C_PEERS names a conda prefix with libfabric and UCX, and C_FABTESTS the folder of the C fabtests programs.
// A peer that is missing is named and left out. docs/performance.md describes the method.
package main
