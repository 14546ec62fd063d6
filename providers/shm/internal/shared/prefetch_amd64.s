//go:build !purego

#include "textflag.h"

// func Own(mem []byte)
TEXT ·Own(SB), NOSPLIT, $0-24
	MOVQ mem_base+0(FP), AX
	MOVQ mem_len+8(FP), CX
	ADDQ AX, CX
	JMP  test

next:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ $64, AX

test:
	CMPQ AX, CX
	JB   next
	RET

// func Fetch(mem []byte)
TEXT ·Fetch(SB), NOSPLIT, $0-24
	MOVQ mem_base+0(FP), AX
	MOVQ mem_len+8(FP), CX
	ADDQ AX, CX
	JMP  test

next:
	PREFETCHT0 (AX)
	ADDQ $64, AX

test:
	CMPQ AX, CX
	JB   next
	RET
