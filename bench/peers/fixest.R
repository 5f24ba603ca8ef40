# A panel race's peer, from the file to the errors. Usage: Rscript fixest.R TABLE.csv FAMILY FORMULA
suppressPackageStartupMessages(library(fixest))
arguments <- commandArgs(TRUE)
setFixest_nthreads(2)
data.table::setDTthreads(2)
start <- Sys.time()
table <- data.table::fread(arguments[1])
estimator <- if (arguments[2] == "poisson") fepois else feols
model <- estimator(as.formula(arguments[3]), table, cluster = ~firm, notes = FALSE)
seconds <- as.numeric(Sys.time() - start, units = "secs")
peak <- sub("\\D+(\\d+).*", "\\1", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
cat(sprintf(
  '{"name": "fixest %s", "rows": %d, "coef": [%s], "errors": [%s], "kib": %s, "seconds": %f}\n',
  packageVersion("fixest"), nobs(model), toString(coef(model)), toString(se(model)), peak, seconds
))
