# The smooth race's peer, from the file to the fit. Usage: Rscript bam.R TABLE.csv
suppressPackageStartupMessages(library(mgcv))
invisible(loadNamespace("Matrix"))
data.table::setDTthreads(2)
start <- Sys.time()
table <- data.table::fread(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
model <- bam(
  n ~ cover + brand + region + s(age, k = 20, bs = "cr") + s(power, k = 20, bs = "cr") +
    s(value, k = 20, bs = "cr") + s(bonus, k = 20, bs = "cr") + te(east, north, k = 8) +
    offset(log(years)),
  family = poisson, data = table, discrete = TRUE, nthreads = 2
)
seconds <- as.numeric(Sys.time() - start, units = "secs")
peak <- sub("\\D+(\\d+).*", "\\1", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
cat(sprintf(
  '{"deviance": %.6f, "edf": %.3f, "kib": %s, "version": "%s", "blas": "%s", "seconds": %f}\n',
  deviance(model), sum(model$edf), peak, packageVersion("mgcv"), extSoftVersion()[["BLAS"]],
  seconds
))
