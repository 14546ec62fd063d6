#include "textflag.h"

#define ADD(OP, offset) \
	VMOVUPS offset(DI), Y0;     \
	OP      offset(SI), Y0, Y0; \
	VMOVUPS Y0, offset(DI)

#define NEXT(bytes) \
	ADDQ $bytes, DI; \
	ADDQ $bytes, SI; \
	SUBQ $bytes, CX; \
	JNZ  loop;       \
	VZEROUPPER

// func addFloat32(dst, src *byte, n int)
TEXT ·addFloat32(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	ADD(VADDPS, 0)
	ADD(VADDPS, 32)
	ADD(VADDPS, 64)
	ADD(VADDPS, 96)
	NEXT(128)
	RET

// func addFloat64(dst, src *byte, n int)
TEXT ·addFloat64(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	ADD(VADDPD, 0)
	ADD(VADDPD, 32)
	ADD(VADDPD, 64)
	ADD(VADDPD, 96)
	NEXT(128)
	RET

// func addBFloat16(dst, src *byte, n int)
//
// A NaN needs no care: its low 16 bits are zero, so rounding leaves it alone.
TEXT ·addBFloat16(SB), NOSPLIT, $0-24
	MOVQ     dst+0(FP), DI
	MOVQ     src+8(FP), SI
	MOVQ     n+16(FP), CX
	VPCMPEQD Y5, Y5, Y5
	VPSRLD   $31, Y5, Y4 // 1
	VPSRLD   $17, Y5, Y5 // 0x7fff

loop:
	VPMOVZXWD    (DI), Y0
	VPMOVZXWD    (SI), Y1
	VPSLLD       $16, Y0, Y0
	VPSLLD       $16, Y1, Y1
	VADDPS       Y1, Y0, Y0
	VPSRLD       $16, Y0, Y1
	VPAND        Y4, Y1, Y1
	VPADDD       Y5, Y0, Y0
	VPADDD       Y1, Y0, Y0
	VPSRLD       $16, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSDW    X1, X0, X0
	VMOVDQU      X0, (DI)
	NEXT(16)
	RET

// func addFloat16(dst, src *byte, n int)
TEXT ·addFloat16(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VCVTPH2PS (DI), Y0
	VCVTPH2PS (SI), Y1
	VADDPS    Y1, Y0, Y0
	VCVTPS2PH $0, Y0, (DI)
	NEXT(16)
	RET
