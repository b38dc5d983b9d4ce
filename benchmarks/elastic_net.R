# glmnet as a peer for elastic_net.py. Each line of input is "ROWS COLUMNS THRESHOLD"; the problem
# is in the files x and y. Writes the nine fits to the file w, then prints the CPU seconds.
suppressMessages(library(glmnet))

# glmnet scales y to unit variance; these penalties then give scikit-learn's objective.
grid <- function(x, y, threshold) {
  spread <- sqrt(mean(y^2))
  lapply(c(0.1, 0.5, 0.9), function(ratio) {
    total <- ratio / spread + 1 - ratio
    glmnet(x, y / spread, alpha = ratio / spread / total, lambda = c(0.1, 0.01, 0.001) * total,
           standardize = FALSE, intercept = FALSE, thresh = threshold, maxit = 1e7)$beta * spread
  })
}
cpu <- function() sum(proc.time()[1:2])

invisible(grid(diag(5), 1:5 - 3, 1e-7)) # a first call loads code
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  asked <- scan(text = line, quiet = TRUE)
  x <- matrix(readBin("x", "double", asked[1] * asked[2]), asked[1], byrow = TRUE)
  y <- readBin("y", "double", asked[1])
  shortest <- Inf
  began <- cpu()
  while (cpu() - began < 0.2) {
    start <- cpu()
    calls <- 0
    # The clock counts milliseconds, so quick calls are timed in batches.
    while (cpu() - start < 0.03) {
      fits <- grid(x, y, asked[3])
      calls <- calls + 1
    }
    shortest <- min(shortest, (cpu() - start) / calls)
  }
  writeBin(unlist(lapply(fits, as.vector)), "w")
  cat(shortest, "\n")
  flush(stdout())
}
