//go:build !purego

#include "textflag.h"

// func own(at, size uintptr)
TEXT ·own(SB), NOSPLIT, $0-16
	MOVQ at+0(FP), AX
	MOVQ size+8(FP), CX
	ADDQ AX, CX
	JMP  test

next:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ $64, AX

test:
	CMPQ AX, CX
	JB   next
	RET

// func fetch(at, size uintptr)
TEXT ·fetch(SB), NOSPLIT, $0-16
	MOVQ at+0(FP), AX
	MOVQ size+8(FP), CX
	ADDQ AX, CX
	JMP  test

next:
	PREFETCHT0 (AX)
	ADDQ $64, AX

test:
	CMPQ AX, CX
	JB   next
	RET
