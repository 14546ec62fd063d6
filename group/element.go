package group

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-ofi/gofabric/group/internal/raw"
)

// element is the type of a reduction's numbers as it lies in memory: its size in bytes, and these bits.
type element uint8

const (
	signedElement element = 16 << iota
	floatElement
	bigEndianElement
)

func elementOf[T Number](bigEndian bool) element {
	e, one := element(raw.Size[T]()), T(1)
	if bigEndian && e > 1 {
		e |= bigEndianElement
	}
	switch {
	case one/2 != 0:
		e |= floatElement
	case -one < 0:
		e |= signedElement
	}
	return e
}

func (e element) size() int64 { return max(1, int64(e%signedElement)) }

func (e element) String() string {
	name := "uint"
	if e&floatElement != 0 {
		name = "float"
	} else if e&signedElement != 0 {
		name = "int"
	}
	if e&bigEndianElement != 0 {
		name = "big-endian " + name
	}
	return fmt.Sprint(name, 8*e.size())
}

// operator says which of this package's functions a reduction combines with.
type operator uint8

// custom is any other function. It may do the same as one of ours, so it agrees with all.
const custom operator = 0

var operatorNames = []string{"", "Sum", "Min", "Max", "SumBFloat16", "SumFloat16"}

func (o operator) agrees(other operator) bool { return o == other || o == custom || other == custom }

func (o operator) String() string {
	if int(o) >= len(operatorNames) {
		return fmt.Sprintf("function %d", uint8(o))
	}
	return operatorNames[o]
}

// operatorAt knows a function by its name, since each instance of a generic one has code of its own. Ours are
// never inlined, so a function that only starts by calling one does not get its name.
func operatorAt(code uintptr) operator {
	name, ours := strings.CutPrefix(runtime.FuncForPC(code).Name(), reflect.TypeFor[Group]().PkgPath()+".")
	if index := slices.Index(operatorNames, strings.TrimSuffix(name, "[...]")); ours && index > 0 {
		return operator(index)
	}
	return custom
}

// operatorCache spares the look-up for functions that were used lately. An entry is an address above an operator.
type operatorCache [16]atomic.Uint64

func (c *operatorCache) find(code uintptr) operator {
	entry := &c[code/32%uintptr(len(c))]
	if known := entry.Load(); known>>8 == uint64(code) {
		return operator(known)
	}
	o := operatorAt(code)
	entry.Store(uint64(code)<<8 | uint64(o))
	return o
}
