# Runs Mclust with its defaults. Arguments: data.csv, out.csv.
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
x <- read.csv(arguments[1])
set.seed(1)
seconds <- system.time(fit <- Mclust(x, verbose = FALSE))[["user.self"]]
result <- data.frame(label = fit$classification, family = fit$modelName, seconds = seconds)
write.csv(result, arguments[2], row.names = FALSE)
