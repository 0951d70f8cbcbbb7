# Writes r_results.json: R's answers on real data, with that data, so that the tests need no R.
#
#   apt-get install r-base-core r-cran-{caret,proc,mlbench,sandwich,car,e1071,mass,jsonlite}
#   Rscript tests/reference/make_reference.R
#
# Credit for the data: mtcars (Motor Trend, 1974), airquality (New York State Department of
# Conservation and the US National Weather Service), warpbreaks (Tippett, 1950), esoph (Breslow and
# Day, 1980), ChickWeight (Crowder and Hand, 1990) and iris (Anderson, 1935), through R's datasets;
# Insurance (Baxter, Coutts and Ross, 1980) and birthwt (Hosmer and Lemeshow, 1989), through MASS;
# aSAH (Turck et al., 2010), through pROC; Glass (German, UCI repository), through mlbench.

suppressMessages({ library(caret); library(pROC); library(sandwich); library(MASS) })
data(aSAH, package = "pROC")
data(Glass, package = "mlbench")

unordered <- function(frame) {
  as.data.frame(lapply(frame, function(x) if (is.factor(x)) factor(x, ordered = FALSE) else x))
}
sets <- lapply(list(
  mtcars = transform(mtcars, am = am == 1),
  airquality = airquality,
  warpbreaks = warpbreaks,
  chicks = subset(ChickWeight, Time %% 6 == 0),
  esoph = transform(esoph, trials = ncases + ncontrols, share = ncases / (ncases + ncontrols)),
  insurance = Insurance,
  birthwt = birthwt,
  iris = iris,
  asah = transform(aSAH[c("outcome", "s100b", "ndka", "wfns")], wfns = as.integer(wfns))
), unordered)

# A formula that is spelt the same in both, unless `ours` is given.
model <- function(set, formula, ours = formula, family = NULL, weight = NULL, offset = NULL,
                  cluster = NULL, smaller = NULL) {
  frame <- sets[[set]]
  fit_with <- function(text) {
    arguments <- list(as.formula(text), data = frame)
    if (!is.null(weight)) arguments$weights <- frame[[weight]]
    if (!is.null(offset)) arguments$offset <- log(frame[[offset]])
    if (is.null(family)) do.call(lm, arguments) else do.call(glm, c(arguments, family = family))
  }
  fit <- fit_with(formula)
  linear <- is.null(family)
  summed <- summary(fit)
  full <- function(values) unname(values[names(coef(fit))])
  errors <- function(matrix) full(sqrt(diag(matrix)))
  table <- coef(summed)
  sequential <- if (linear) anova(fit) else anova(fit, test = "Chisq")[-1, ]
  first <- na.omit(frame)[1:6, ]
  result <- list(
    set = set, formula = ours, family = family, weight = weight, offset = offset, cluster = cluster,
    coefficients = list(
      estimate = unname(coef(fit)), std_error = full(table[, 2]),
      statistic = full(table[, 3]), p_value = full(table[, 4]),
      low = unname(if (linear) confint(fit)[, 1] else confint.default(fit)[, 1])
    ),
    statistics = c(
      list(n = nobs(fit), df_residual = df.residual(fit), aic = AIC(fit), bic = BIC(fit),
           log_likelihood = as.numeric(logLik(fit))),
      if (linear) list(rse = summed$sigma, r2 = summed$r.squared, adj_r2 = summed$adj.r.squared,
                       f_statistic = summed$fstatistic[[1]])
      else list(deviance = deviance(fit), null_deviance = fit$null.deviance)
    ),
    robust = sapply(c("HC0", "HC1", "HC2", "HC3"), function(type) errors(vcovHC(fit, type = type)),
                    simplify = FALSE),
    anova = list(df = sequential$Df, change = sequential[[2]], p_value = sequential[[5]]),
    diagnostics = lapply(list(
      fitted = fitted(fit), residual = residuals(fit), std_residual = rstandard(fit),
      leverage = hatvalues(fit), cooks_distance = cooks.distance(fit)
    ), function(values) unname(head(values, 12))),
    residual_quantiles = unname(quantile(summed[[if (linear) "residuals" else "deviance.resid"]]))
  )
  if (!is.null(cluster)) result$clustered <- errors(vcovCL(fit, cluster = frame[[cluster]]))
  if (linear) {
    weights <- if (is.null(weight)) 1 else first[[weight]]
    for (kind in c("confidence", "prediction")) {
      result[[kind]] <- unname(suppressWarnings(predict(fit, first, interval = kind, weights = weights)))
    }
  } else if (is.null(offset)) {
    link <- predict(fit, first, se.fit = TRUE)
    result$confidence <- unname(fit$family$linkinv(link$fit + outer(link$se.fit, qnorm(c(.5, .025, .975)))))
  }
  if (!is.null(smaller)) {
    both <- if (linear) anova(fit_with(smaller), fit) else anova(fit_with(smaller), fit, test = "Chisq")
    result$nested <- list(formula = smaller, p_value = both[2, ncol(both)])
  }
  if (!anyNA(coef(fit)) && attr(terms(fit), "intercept") && length(labels(terms(fit))) > 1) {
    factors <- suppressMessages(car::vif(fit))
    result$vif <- unname(if (is.matrix(factors)) factors[, 1] else factors)
  }
  Filter(Negate(is.null), result)
}

models <- list(
  model("mtcars", "mpg ~ wt * factor(cyl) + log(hp) + am", smaller = "mpg ~ wt + am", cluster = "carb"),
  model("mtcars", "mpg ~ poly(hp, 3) + I(wt^2)", weight = "qsec", smaller = "mpg ~ hp"),
  model("mtcars", "mpg ~ wt + hp + I(wt + 2 * hp) + qsec"),
  model("mtcars", "mpg ~ 0 + wt + am"),
  model("airquality", "log(Ozone) ~ Solar.R + Wind * Temp + factor(Month)"),
  model("airquality", "Ozone ~ . - Day", weight = "Day", ours = "Ozone ~ ."),
  model("warpbreaks", "breaks ~ wool * tension", smaller = "breaks ~ wool"),
  model("warpbreaks", "breaks ~ wool:tension"),
  model("chicks", "weight ~ Diet / Time", cluster = "Chick"),
  model("birthwt", "low ~ age + lwt + factor(race) * smoke", family = "binomial",
        smaller = "low ~ age + lwt", cluster = "ftv"),
  model("esoph", "share ~ agegp + alcgp", family = "binomial", weight = "trials"),
  model("warpbreaks", "breaks ~ wool * tension", family = "poisson", smaller = "breaks ~ tension"),
  model("insurance", "Claims ~ District + Group + Age", family = "poisson", offset = "Holders"),
  model("airquality", "Ozone ~ 0 + Wind + Temp", family = "poisson", weight = "Month")
)

curve <- function(score) roc(sets$asah$outcome, sets$asah[[score]], direction = "<", quiet = TRUE)
ranking <- sapply(c("s100b", "ndka", "wfns"), function(score) {
  points <- coords(curve(score), ret = c("threshold", "sensitivity", "specificity"))
  list(
    auc = as.numeric(auc(curve(score))), auc_se = sqrt(var(curve(score))),
    interval = as.numeric(ci.auc(curve(score), conf.level = 0.9))[c(1, 3)],
    points = as.list(points[rev(seq_len(nrow(points))), ][-c(1, nrow(points)), ]),
    best = as.list(coords(curve(score), "best"))
  )
}, simplify = FALSE)
paired <- sapply(c("ndka", "wfns"), function(score) {
  test <- roc.test(curve(score), curve("s100b"), method = "delong")
  list(p_value = test$p.value, interval = as.numeric(test$conf.int))
}, simplify = FALSE)

glass <- predict(lda(Type ~ ., Glass))
sets$glass <- data.frame(truth = Glass$Type, predicted = glass$class, signif(glass$posterior, 6))
matrix <- confusionMatrix(sets$glass$predicted, sets$glass$truth, mode = "everything")
posterior <- setNames(sets$glass[-(1:2)], levels(Glass$Type))
cut_iris <- cut(iris$Sepal.Width + iris$Sepal.Length, 3, labels = levels(iris$Species))
bayes <- e1071::naiveBayes(tension ~ breaks + wool, warpbreaks[-(1:5), ])

results <- list(
  versions = sapply(c("base", "caret", "pROC", "sandwich"), function(name) format(packageVersion(name)),
                    simplify = FALSE),
  sets = lapply(sets, as.list),
  levels = lapply(sets, function(frame) Filter(Negate(is.null), lapply(frame, levels))),
  models = models,
  ranking = ranking,
  paired = paired,
  glass = list(
    overall = as.list(matrix$overall), classes = as.list(as.data.frame(matrix$byClass)),
    hand_till = as.numeric(multiclass.roc(sets$glass$truth, posterior, direction = ">")$auc)
  ),
  bowker = list(predicted = cut_iris, p_value = mcnemar.test(table(iris$Species, cut_iris))$p.value),
  lda = unname(predict(lda(Species ~ ., iris[-(1:20), ]), iris)$posterior[seq(1, 150, 7), ]),
  naive_bayes = unname(predict(bayes, warpbreaks, type = "raw"))
)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
jsonlite::write_json(results, file.path(here, "r_results.json"), digits = NA, auto_unbox = TRUE, na = "null")
