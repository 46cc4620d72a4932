# A study: a question, the points that answer it, and the claims that you expect to hold.
# It runs as it is, on a GPU or a CPU. Every key is in docs/reference/study_files.md.
question: Does a larger matrix product run at a higher rate?

# A sentence is shown only if each claim that it cites holds. {name} becomes what that measured.
answer:
  - The largest product runs at {large_beats_small} the rate of the smallest.

# The command line's keys. A list is swept. `gpuexp list` shows all of them.
sweep:
  workload: gemm # or your own code: custom, kernel or model
  dtype: fp32
  shape.size: [32, 128, 512]
  policy: burst # a kernel's best rate; sustained gives that of a long job, with watts
  repeats: 3 # fresh processes for each point, from which the intervals come

# What quick=true changes.
quick:
  repeats: 1

# Write the bounds down before you run it. A claim that fails is a result too.
claims:
  - name: large_beats_small
    says: The largest product has at least twice the rate of the smallest
    kind: ratio # or value, order, trend, plateau, step, correlation
    metric: tflops # `gpuexp list metrics` shows the others
    of: {shape.size: 512}
    to: {shape.size: 32}
    above: 2
  - name: small_is_quick
    says: The smallest product takes under a millisecond
    metric: time_s
    where: {shape.size: 32}
    below: 1ms

# Saved as Markdown and LaTeX. `published: {32: 0.1, ...}` puts a source's figures beside yours.
tables:
  - {title: Rate and time by size, rows: shape.size, values: [tflops, time_s]}

figures:
  - {kind: lines, title: Rate by size, x: shape.size, y: tflops}

# What figures and tables call a key, a value such as dtype=fp32, or an arm.
labels:
  shape.size: Side of the matrices
