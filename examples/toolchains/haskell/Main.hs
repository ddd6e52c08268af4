import Data.List.Split (splitOn)

main = putStrLn ("hello, " ++ show (product (map read (splitOn "*" "6*7"))))
