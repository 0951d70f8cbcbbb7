# Writes linear_results.json: R's answers for formulas, families, tests of terms and robust errors.
# The data sets are those of r_results.json, where make_reference.R gives their credit.
#
#   apt-get install r-base-core r-cran-{mass,car,sandwich,clubsandwich,emmeans,jsonlite}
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

results <- list(formulas = formulas)
jsonlite::write_json(results, file.path(here, "linear_results.json"), digits = NA, auto_unbox = TRUE, na = "null")
