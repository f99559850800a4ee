# Writes the public data sets under data/. Run from this folder: Rscript make_data.R

packaged <- function(name, package) get(data(list = name, package = package, envir = environment()))
save_as <- function(name, table) {
  write.csv(table, sprintf("data/%s.csv", name), row.names = FALSE, quote = FALSE, na = "")
}

sources <- c(
  Mroz = "carData", Cowles = "carData", TitanicSurvival = "carData", Womenlf = "carData",
  bacteria = "MASS", housing = "MASS", Pima.tr = "MASS", wine = "ordinal",
  alligators = "brglm2", endometrial = "brglm2", lizards = "brglm2"
)
files <- c(TitanicSurvival = "titanic", Pima.tr = "pima")
for (name in names(sources)) {
  save_as(if (name %in% names(files)) files[[name]] else tolower(name), packaged(name, sources[[name]]))
}

save_as("admissions", as.data.frame(UCBAdmissions))
save_as("menarche", with(MASS::menarche, data.frame(age = Age, reached = Menarche, not_yet = Total - Menarche)))
save_as("birthwt", transform(MASS::birthwt, race = c("white", "black", "other")[race], risks = smoke + ht))
save_as("cheese", data.frame(
  additive = rep(c("A", "B", "C", "D"), each = 9),
  rating = 1:9,
  count = c(
    0, 0, 1, 7, 8, 8, 19, 8, 1, 6, 9, 12, 11, 7, 6, 1, 0, 0,
    1, 1, 6, 8, 23, 7, 5, 1, 0, 0, 0, 0, 1, 3, 7, 14, 16, 11
  )
))
