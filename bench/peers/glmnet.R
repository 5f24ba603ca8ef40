# Does with glmnet what lasso.py does with adelie, and takes the same arguments after the name.
suppressMessages(library(glmnet))
start <- Sys.time()
arguments <- commandArgs(TRUE)

read_npy <- function(path, size) {
  file <- file(path, "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)
  readBin(file, "raw", readBin(file, "integer", size = 2))
  readBin(file, "double", file.size(path) / size, size = size)
}

y <- read_npy(arguments[2], 8)
x <- matrix(read_npy(arguments[1], 4), nrow = length(y), byrow = TRUE)
folds <- as.integer(arguments[6])
alphas <- as.numeric(arguments[-(1:6)])
fold_of <- ((seq_along(y) - 1) * folds) %/% length(y)

path <- function(rows, lambda) {
  own <- if (all(rows)) x else x[rows, ]
  thresh <- as.numeric(arguments[5])
  coef(glmnet(own, y[rows], lambda = lambda, standardize = FALSE, thresh = thresh))
}

fits <- parallel::mclapply(seq_len(folds) - 1, mc.cores = 2, function(fold) {
  held <- fold_of == fold
  fit <- path(!held, alphas)
  list(fit = fit, error = colMeans((cbind(1, x[held, ]) %*% fit - y[held])^2))
})
best <- which.min(Reduce(`+`, lapply(fits, `[[`, "error")))
refit <- path(fold_of >= 0, alphas[1:best])[, best]
seconds <- as.numeric(Sys.time() - start, units = "secs")
entries <- summary(t(do.call(cbind, c(lapply(fits, `[[`, "fit"), list(refit)))))
writeBin(as.vector(rbind(entries$i - 1, entries$j - 1, entries$x)), arguments[3])
cat(sprintf('{"seconds": %f}\n', seconds))
