# glmnet as a peer for risk_models.py. Each line of input is "ROWS COLUMNS FAMILY"; the problem is in
# the files x and y (signed times for "cox"). Writes the nine fits to the file w, with NaN for any
# that glmnet gave up, then prints the CPU seconds.
suppressMessages(library(glmnet))

grid <- function(x, y, family) {
  lapply(c(0.1, 0.5, 0.9), function(ratio) {
    suppressWarnings(glmnet(x, y, family, alpha = ratio, lambda = c(0.1, 0.01, 0.001),
                            standardize = FALSE))$beta
  })
}
cpu <- function() sum(proc.time()[1:2])

invisible(grid(diag(6), rep(0:1, 3), "binomial")) # a first call loads code
invisible(grid(diag(6), cbind(time = 1:6, status = 1), "cox"))
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  asked <- scan(text = line, what = list(0, 0, ""), quiet = TRUE)
  x <- matrix(readBin("x", "double", asked[[1]] * asked[[2]]), asked[[1]], byrow = TRUE)
  y <- readBin("y", "double", asked[[1]])
  if (asked[[3]] == "cox") y <- cbind(time = abs(y), status = y > 0)
  shortest <- Inf
  began <- cpu()
  while (cpu() - began < 0.5) {
    start <- cpu()
    calls <- 0
    # The clock counts milliseconds, so quick calls are timed in batches.
    while (cpu() - start < 0.05) {
      fits <- grid(x, y, asked[[3]])
      calls <- calls + 1
    }
    shortest <- min(shortest, (cpu() - start) / calls)
  }
  writeBin(unlist(lapply(fits, function(w) c(as.vector(w), rep(NaN, (3 - ncol(w)) * ncol(x))))), "w")
  cat(shortest, "\n")
  flush(stdout())
}
