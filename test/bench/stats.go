package main

import "slices"

// median needs at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// drift is how far, in percent, the last third of a series lies above the middle
// third. The first third is warm-up, and medians see past the collector's sawtooth.
func drift(series []float64) float64 {
	third := len(series) / 3
	middle, last := series[len(series)-2*third:len(series)-third], series[len(series)-third:]
	return 100 * (median(last)/median(middle) - 1)
}

func each[T any](items []T, value func(T) float64) []float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}
