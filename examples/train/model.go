package main

import (
	"math"
	"math/rand/v2"
)

// widths are those of a perceptron's layers, from its input to its output.
var widths = []int{8, 32, 32, 1}

// A model has a bucket of numbers for each layer: a row for each neuron, which ends in its bias.
type model [][]float64

func zeros() model {
	m := make(model, len(widths)-1)
	for layer := range m {
		m[layer] = make([]float64, widths[layer+1]*(widths[layer]+1))
	}
	return m
}

func newModel() model {
	m, random := zeros(), rand.New(rand.NewPCG(0, 0))
	for layer, weights := range m {
		for i := range weights {
			weights[i] = random.NormFloat64() / math.Sqrt(float64(widths[layer]))
		}
	}
	return m
}

func (m model) row(layer, neuron int) []float64 {
	n := widths[layer] + 1
	return m[layer][neuron*n:][:n]
}

// A sample is made-up data on its way through the model.
type sample struct {
	values [][]float64 // the input, and each layer's output
	delta  []float64   // the loss's derivative by the sums of the layer that backward is to do next
	loss   float64
}

// forward runs a sample that depends only on the step and its index, and not on which rank takes it.
func (m model) forward(step, index int) *sample {
	random, in := rand.New(rand.NewPCG(uint64(step)+1, uint64(index))), make([]float64, widths[0])
	for i := range in {
		in[i] = random.NormFloat64()
	}
	s, target := &sample{values: [][]float64{in}}, math.Sin(in[0])+math.Abs(in[1])-in[2]/2
	for layer := range m {
		out := make([]float64, widths[layer+1])
		for neuron := range out {
			row := m.row(layer, neuron)
			out[neuron] = row[len(in)]
			for i, x := range in {
				out[neuron] += row[i] * x
			}
			if layer < len(m)-1 {
				out[neuron] = math.Tanh(out[neuron])
			}
		}
		s.values, in = append(s.values, out), out
	}
	miss := in[0] - target
	s.delta, s.loss = []float64{2 * miss}, miss*miss
	return s
}

// backward adds a sample's part to one layer of the gradient. Layers go from the last to the first.
func (m model) backward(layer int, s *sample, gradient model) {
	in := s.values[layer]
	earlier := make([]float64, len(in))
	for neuron, delta := range s.delta {
		row, sums := m.row(layer, neuron), gradient.row(layer, neuron)
		for i, x := range in {
			sums[i] += delta * x
			earlier[i] += delta * row[i] * (1 - x*x)
		}
		sums[len(in)] += delta
	}
	s.delta = earlier
}

func (m model) descend(gradient model, rate float64) {
	for layer, weights := range m {
		for i := range weights {
			weights[i] -= rate * gradient[layer][i]
		}
	}
}
