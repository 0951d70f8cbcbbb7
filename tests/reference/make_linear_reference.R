# Writes linear_results.json: R's answers for formulas, families, tests of terms and robust errors.
# The data sets are those of r_results.json, where make_reference.R gives their credit.
#
#   apt-get install r-base-core r-cran-{mass,car,sandwich,clubsandwich,emmeans,lmtest,jsonlite}
#   Rscript tests/reference/make_linear_reference.R

suppressMessages({ library(splines); library(MASS); library(sandwich) })
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
stored <- jsonlite::read_json(file.path(here, "r_results.json"), simplifyVector = TRUE)
sets <- sapply(names(stored$levels), function(name) {
  frame <- as.data.frame(stored$sets[[name]])
  for (column in names(stored$levels[[name]])) {
    frame[[column]] <- factor(frame[[column]], stored$levels[[name]][[column]])
  }
  frame
}, simplify = FALSE)

# Coefficients, and predictions that include some far outside the rows of the fit.
formula_case <- function(formula) {
  fit <- lm(as.formula(formula), sets$mtcars)
  rows <- transform(sets$mtcars[1:5, ], hp = c(10, 52, 150, 335, 500))
  list(formula = formula, estimate = unname(coef(fit)),
       predicted = unname(suppressWarnings(predict(fit, rows))))
}
formulas <- lapply(c(
  "mpg ~ ns(hp, df = 4)", "mpg ~ ns(hp, 1)", "mpg ~ 0 + ns(hp, df = 4, intercept = TRUE)",
  "mpg ~ ns(hp, knots = c(100, 180), Boundary.knots = c(60, 300))",
  "mpg ~ ns(hp, 3, Boundary.knots = c(60, 300))", "mpg ~ ns(log(hp), 2) * wt",
  "mpg ~ bs(hp, df = 6)", "mpg ~ bs(hp)", "mpg ~ bs(hp, knots = 120, degree = 2)",
  "mpg ~ poly(hp, 4)", "mpg ~ poly(hp, 2, raw = TRUE)", "mpg ~ scale(hp) * scale(wt, center = FALSE)",
  "mpg ~ C(factor(cyl), contr.sum) * hp", "mpg ~ relevel(factor(cyl), ref = '6') + hp",
  "mpg ~ I(cyl == 4 | am) + I(!am & hp > 150)", "mpg ~ I(carb %in% c(1, 2)) + I(hp %% 7)",
  "mpg ~ ifelse(am, hp, 0) + pmin(hp, 200) + log(wt, 2)"
), formula_case)

# R's own rule stops a fit early, so one that has no natural link is run to the end.
control <- function(natural) if (natural) glm.control() else glm.control(1e-16, 200)
fit_of <- function(case, formula = case$formula) {
  frame <- sets[[case$set]]
  arguments <- list(as.formula(formula), data = frame)
  if (!is.null(case$weight)) arguments$weights <- frame[[case$weight]]
  if (is.null(case$family)) return(do.call(lm, arguments))
  natural <- is.null(case$link) && case$family %in% c("binomial", "quasibinomial", "poisson", "quasipoisson")
  if (case$family == "binomial" && !is.null(case$weight)) natural <- FALSE
  arguments$control <- control(natural)
  if (case$family == "negative_binomial") return(suppressWarnings(do.call(glm.nb, arguments)))
  family <- do.call(sub("gamma", "Gamma", case$family), as.list(c(link = case$link)))
  start <- if (identical(case$link, "log") && case$family == "binomial") list(start = c(-1, 0, 0))
  fit <- suppressWarnings(do.call(glm, c(arguments, list(family = family), start)))
  # The deviance settles long before the coefficients do.
  if (!natural) for (again in 1:40) {
    fit <- suppressWarnings(do.call(glm, c(arguments, list(family = family, start = coef(fit)))))
  }
  fit
}
columns <- function(table, names) setNames(lapply(seq_along(names), function(i) I(unname(table[, i]))), names)
terms_of <- function(table, df, statistic) {
  table <- table[rownames(table) != "Residuals", ]
  list(df = I(table[[df]]), statistic = I(table[[statistic]]), p_value = I(table[[ncol(table)]]))
}

# Average marginal effects by the delta method, with both derivatives by differences.
marginal <- function(fit, frame, column, covariance) {
  moved <- function(values) {
    frame[[column]] <- values
    found <- model.frame(delete.response(terms(fit)), frame, xlev = fit$xlevels)
    matrix <- model.matrix(delete.response(terms(fit)), found, contrasts.arg = fit$contrasts)
    offset <- if (is.null(model.offset(found))) 0 else model.offset(found)
    weights <- if (is.null(weights(fit))) rep(1, nrow(frame)) else weights(fit)
    function(beta) weighted.mean(family(fit)$linkinv(drop(matrix %*% beta) + offset), weights)
  }
  values <- frame[[column]]
  if (is.factor(values)) {
    at <- lapply(levels(values)[1:2], function(level) moved(factor(level, levels(values))))
    effect <- function(beta) at[[2]](beta) - at[[1]](beta)
  } else {
    step <- 1e-4 * sd(values)
    at <- list(moved(values - step), moved(values + step))
    effect <- function(beta) (at[[2]](beta) - at[[1]](beta)) / (2 * step)
  }
  gradient <- sapply(seq_along(coef(fit)), function(j) {
    step <- 1e-4 * sqrt(covariance[j, j]) * (seq_along(coef(fit)) == j)
    (effect(coef(fit) + step) - effect(coef(fit) - step)) / (2 * step[j])
  })
  list(estimate = effect(coef(fit)), std_error = sqrt(drop(gradient %*% covariance %*% gradient)))
}

family_case <- function(..., effects = NULL) {
  case <- list(...)
  fit <- fit_of(case)
  summed <- summary(fit)
  estimated <- !isTRUE(case$family %in% c("binomial", "poisson", "negative_binomial"))
  case$coefficients <- columns(coef(summed), c("estimate", "std_error", "statistic", "p_value"))
  case$covariance <- unname(vcov(fit))
  if (is.null(case$family)) {
    case$terms <- terms_of(car::Anova(fit), "Df", "F value")
  } else {
    case$statistics <- Filter(Negate(is.null), list(
      deviance = deviance(fit), null_deviance = fit$null.deviance, aic = AIC(fit), theta = fit$theta,
      dispersion = if (estimated) summed$dispersion
    ))
    table <- suppressWarnings(car::Anova(fit, test.statistic = if (estimated) "F" else "LR"))
    case$terms <- terms_of(table, "Df", grep("^F|LR", names(table)))
    case$wald <- I(car::Anova(fit, test.statistic = "Wald")$Chisq)
  }
  robust <- car:::Anova.default(fit, vcov. = vcovHC(fit), test.statistic = "Chisq")
  case$robust_wald <- I(robust$Chisq[rownames(robust) != "Residuals"])
  case$effects <- sapply(effects, function(name) marginal(fit, sets[[case$set]], name, vcov(fit)), simplify = FALSE)
  case
}
models <- list(
  family_case(set = "mtcars", formula = "mpg ~ wt * factor(cyl) + ns(hp, 2) + am", effects = c("wt", "hp")),
  family_case(set = "warpbreaks", formula = "breaks ~ C(wool, contr.sum) * C(tension, contr.sum)"),
  family_case(set = "birthwt", formula = "low ~ age * lwt + I(age^2) + factor(race) * smoke",
              family = "binomial", effects = c("age", "lwt")),
  family_case(set = "birthwt", formula = "low ~ log(lwt) + factor(race)", family = "binomial",
              link = "probit", effects = "lwt"),
  family_case(set = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + alcgp", family = "binomial",
              effects = "alcgp"),
  family_case(set = "esoph", formula = "cbind(ncases, trials - ncases) ~ tobgp + alcgp",
              family = "binomial", link = "cloglog"),
  family_case(set = "birthwt", formula = "low ~ smoke + ui", family = "binomial", link = "log"),
  family_case(set = "esoph", formula = "cbind(ncases, ncontrols) ~ agegp + alcgp", family = "quasibinomial"),
  family_case(set = "insurance", formula = "Claims ~ District + Group + Age + offset(log(Holders))",
              family = "poisson", effects = "Age"),
  family_case(set = "warpbreaks", formula = "breaks ~ wool + tension", family = "poisson", link = "sqrt"),
  family_case(set = "warpbreaks", formula = "breaks ~ wool * tension", family = "quasipoisson",
              effects = "wool"),
  family_case(set = "warpbreaks", formula = "breaks ~ wool * tension", family = "negative_binomial"),
  family_case(set = "insurance", formula = "Claims ~ Group + District + offset(log(Holders))",
              family = "negative_binomial"),
  family_case(set = "chicks", formula = "weight ~ Time * Diet", family = "gamma", effects = "Time"),
  family_case(set = "mtcars", formula = "hp ~ wt + am", family = "gamma", link = "log", weight = "gear"),
  family_case(set = "mtcars", formula = "mpg ~ wt + hp", family = "gaussian", link = "log", weight = "gear")
)

# A weighted fit or a glm is the plain linear model of its last step, scaled by the weights' roots.
cluster_case <- function(...) {
  case <- list(...)
  fit <- fit_of(case)
  root <- sqrt(if (is.null(fit$weights)) 1 else fit$weights)
  x <- model.matrix(fit) * root
  plain <- lm(drop(x %*% coef(fit)) + root * fit$residuals ~ 0 + x)
  plain$residuals <- root * fit$residuals
  plain$coefficients[] <- coef(fit)
  units <- if (is.null(case$cluster)) seq_len(nrow(x)) else sets[[case$set]][[case$cluster]]
  covariance <- clubSandwich::vcovCR(plain, units, type = "CR2")
  table <- clubSandwich::coef_test(plain, covariance)
  case$coefficients <- list(std_error = table$SE)
  if (is.null(case$weight)) {
    case$coefficients <- c(case$coefficients, list(df_error = table$df_Satt, p_value = table$p_Satt))
    last <- which(attr(model.matrix(fit), "assign") == length(labels(terms(fit))))
    test <- clubSandwich::Wald_test(plain, clubSandwich::constrain_zero(last), covariance)
    case$last_term <- list(statistic = test$Fstat, df_error = test$df_denom, p_value = test$p_val)
  }
  case
}
clustered <- list(
  cluster_case(set = "chicks", formula = "weight ~ Time * Diet", cluster = "Chick"),
  cluster_case(set = "mtcars", formula = "mpg ~ wt + factor(gear)", cluster = "carb"),
  cluster_case(set = "mtcars", formula = "mpg ~ wt + hp", cluster = "carb", weight = "qsec"),
  cluster_case(set = "mtcars", formula = "mpg ~ wt + hp", weight = "qsec"),
  cluster_case(set = "birthwt", formula = "low ~ lwt + factor(race)", family = "binomial", cluster = "age"),
  cluster_case(set = "birthwt", formula = "low ~ lwt + smoke", family = "binomial", weight = "age"),
  cluster_case(set = "chicks", formula = "weight ~ Time + Diet", family = "poisson", cluster = "Chick")
)

# Every pair of levels, by emmeans.
pairs_of <- function(fit, ...) {
  table <- summary(pairs(emmeans::emmeans(fit, "tension", ...), adjust = "none"), infer = TRUE)
  list(estimate = table$estimate, std_error = table$SE, low = table[[5]], p_value = table$p.value)
}
line <- lm(breaks ~ wool + tension, sets$warpbreaks)
counts <- glm(breaks ~ wool + tension, poisson, sets$warpbreaks)
contrasts <- list(classical = pairs_of(line), HC3 = pairs_of(line, vcov. = vcovHC(line)), poisson = pairs_of(counts))

nested_p <- function(set, formulas, family, test) {
  fits <- lapply(formulas, function(formula) fit_of(list(set = set, family = family), formula))
  table <- test(fits[[1]], fits[[2]])
  table[2, ncol(table)]
}
two <- c("breaks ~ wool", "breaks ~ wool * tension")
nested <- list(
  HC3 = nested_p("warpbreaks", two, NULL, function(a, b) lmtest::waldtest(a, b, vcov = vcovHC)),
  quasipoisson = nested_p("warpbreaks", two, "quasipoisson", function(a, b) anova(a, b, test = "F")),
  negative_binomial = nested_p("warpbreaks", two, "negative_binomial", anova)
)

results <- list(formulas = formulas, models = models, clustered = clustered, contrasts = contrasts, nested = nested)
jsonlite::write_json(results, file.path(here, "linear_results.json"), digits = NA, auto_unbox = TRUE, na = "null")
