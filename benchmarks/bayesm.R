# Runs bayesm::rDPGibbs under the benchmark prior.
# Arguments: data.csv (standardised), out.csv, chains, sweeps, burn-in.
suppressMessages(library(bayesm))
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1]))
counts <- as.integer(arguments[3:5])
d <- ncol(y)

# bayesm puts grids on its hyperparameters; each is shrunk to one point.
point <- function(value) value * c(1, 1 + 1e-6)
clusters_for_alpha_1 <- uniroot(
  function(k) digamma(k) - log(0.5772156649 + log(nrow(y))), c(1, 100), tol = 1e-10
)$root
prior <- list(
  lambda_hyper = list(alim = point(0.1), nulim = point(log(3)), vlim = point(0.5 / (d + 2))),
  Prioralpha = list(
    Istarmin = clusters_for_alpha_1, Istarmax = clusters_for_alpha_1 + 1e-4, power = 0.8
  )
)
settings <- list(R = counts[2], keep = 1, nprint = 0, SCALE = FALSE, gridsize = 2, maxuniq = 500)

entropy <- function(labels) {
  shares <- table(labels) / length(labels)
  -sum(shares * log(shares))
}
chains <- lapply(seq_len(counts[1]), function(chain) {
  set.seed(chain)
  time <- system.time(run <- rDPGibbs(Prior = prior, Data = list(y = y), Mcmc = settings))
  kept <- (counts[3] + 1):counts[2]
  data.frame(
    chain = chain,
    K = as.vector(run$Istardraw)[kept],
    entropy = apply(run$nmix$zdraw[kept, , drop = FALSE], 1, entropy),
    seconds = time[["user.self"]] + time[["sys.self"]]
  )
})
write.csv(do.call(rbind, chains), arguments[2], row.names = FALSE)
