# Minus mclust's BIC for every family with 1 to 4 components: data.csv result.csv
suppressMessages(library(mclust))
paths <- commandArgs(TRUE)
table <- mclustBIC(read.csv(paths[1]), 1:4, control = emControl(tol = 1e-9), verbose = FALSE)
write.csv(-table[, ], paths[2], row.names = FALSE)
